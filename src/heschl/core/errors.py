"""The one exception that stands for a user's mistake."""

import difflib
import errno
import os
import re
import sys
from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file or key, the value and the remedy."""

    def __init__(self, message: str, parts: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.parts = list(parts) or [message]


class Problems:
    """Collects the mistakes of each `with` block, so that the user sees them all at once."""

    _SHOWN = 40

    def __init__(self) -> None:
        self.messages: dict[str, None] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, InputError):
            self.add(*map(str, error.parts))
        return isinstance(error, InputError)

    def add(self, *messages: str) -> None:
        self.messages |= dict.fromkeys(messages)

    def refuse(self) -> None:
        """Raise one error for all that were collected, if any."""
        parts = list(self.messages)
        if len(parts) == 1:
            raise InputError(parts[0])
        if parts:
            rest = [f"... and {len(parts) - self._SHOWN} more."] * (len(parts) > self._SHOWN)
            lines = "".join(f"\n- {part}" for part in parts[: self._SHOWN] + rest)
            raise InputError(f"There are {len(parts)} problems.{lines}", parts)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Say which of `known` was probably meant, or else list them."""
    names = sorted(known)
    close = difflib.get_close_matches(wrong.casefold(), [name.casefold() for name in names], n=1)
    if close:
        return f"Did you mean {next(n for n in names if n.casefold() == close[0])!r}?"
    more = ", ..." if len(names) > 20 else ""
    return f"Choose from: {', '.join(names[:20])}{more}." if names else "There is none to choose."


def require_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"This needs {module}, of the extra heschl[{extra}]. Run: {_installer(extra, module)}"
        ) from None


def _installer(extra: str, module: str) -> str:
    """Name the extra's own packages: Heschl is in no index, and its wheel may be long gone."""
    from importlib.metadata import distributions

    packages, tool = [], None
    for own in islice(distributions(name="heschl"), 1):
        lines = [line.partition(";") for line in own.requires or []]
        packages = [
            name.strip() for name, _, when in lines if re.search(f"['\"]{extra}['\"]", when)
        ]
        tool = (own.read_text("INSTALLER") or "").strip()
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    command = f"uv pip install --python {python}" if tool == "uv" else f"{python} -m pip install"
    return " ".join([command, *(f'"{package}"' for package in packages or [module])])


def lack_of_room(error: BaseException | None) -> str | None:
    """The system's words if a full disk or a quota lies behind an error, however wrapped."""
    while error is not None:
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if getattr(error, "errno", None) == number or os.strerror(number) in str(error):
                return os.strerror(number)
        error = error.__cause__ or error.__context__
    return None
