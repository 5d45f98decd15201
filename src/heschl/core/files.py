"""Finding inputs, and writing outputs so that none is ever seen half written."""

import csv
import errno
import json
import os
import shutil
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from heschl.core.errors import InputError

PARTIAL = ".partial-"  # begins the name of an unfinished output, which git and DVC ignore
_FULL = 2**16  # free bytes, below which a failure to write is put down to the disk


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which replaces `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        try:
            yield draft
        except Exception as error:
            # Some libraries do not say why they could not write, and cleaning up hides it.
            if not isinstance(error, InputError) and shutil.disk_usage(scratch).free < _FULL:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
            raise
        if path.is_dir():
            path.rename(Path(scratch, f"old-{path.name}"))
        draft.replace(path)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        text = json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8", newline="\n")


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write CSV, or TSV if the name says so."""
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        separator = "\t" if path.suffix == ".tsv" else ","
        writer = csv.DictWriter(
            file, columns or list(rows[0]), delimiter=separator, lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(rows)


def locate(root: Path, name: str) -> Path:
    """The file of this name or, failing that, the only one that differs from it in letter case
    or in how its accents are encoded."""
    path = root
    for part in PurePosixPath(name.replace("\\", "/")).parts:
        if not os.path.lexists(path / part) and path.is_dir():
            alike = _listing(path.absolute(), path.stat().st_mtime_ns).get(_folded(part), [])
            part = alike[0] if len(alike) == 1 else part
        path /= part
    return path


@lru_cache(maxsize=16)
def _listing(folder: Path, _modified: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for path in folder.iterdir():
        names.setdefault(_folded(path.name), []).append(path.name)
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def require_tracked(path: Path, root: Path) -> None:
    """Refuse a file whose changes DVC would miss, since its results would silently go stale."""
    path, root = path.absolute(), root.absolute()
    if not path.is_relative_to(root) or ".." in path.relative_to(root).parts:
        raise InputError(
            f"{path} is outside {root}, where DVC watches for changes. "
            "Move it there, or make a link to the file there."
        )
