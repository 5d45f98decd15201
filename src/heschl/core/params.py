"""Reading `params.yaml`, one section at a time."""

from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from heschl.core.errors import InputError, Problems, suggest
from heschl.core.yaml_files import read_yaml


def _reject_tilde[P: (Path, str)](path: P) -> P:
    if str(path).startswith("~"):
        raise ValueError("DVC does not expand ~ in a path. Write the directory's path in full")
    return path


# A path is written as text, which strict validation would refuse.
Location = Annotated[Path, Field(strict=False), AfterValidator(_reject_tilde)]


def listed(value: Any) -> Any:
    """Lets one item stand for a list of it."""
    return value if value is None or isinstance(value, list) else [value]


def _inside(text: str) -> str:
    if PureWindowsPath(text).anchor or ".." in PurePosixPath(text).parts:
        raise ValueError(
            "Give a path inside study.root, where DVC sees it change. "
            "The section `linked` can add other folders there"
        )
    return text


InStudy = Annotated[str, AfterValidator(_inside), AfterValidator(_reject_tilde)]


class Settings(BaseModel):
    """Base of every stage's settings: no unknown keys, no guessed types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Params:
    """The settings file. Keys are dotted, as in `dvc.yaml`."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self.path = path
        try:
            self._tree = read_yaml(path)
        except OSError as error:
            raise InputError(
                f"{path}: {error.strerror}. Run this in the project's folder."
            ) from None

    def get(self, key: str) -> Any:
        """Return the value of `key`, or None if the file lacks it."""
        node = self._tree
        for part in key.split("."):
            node = node.get(part) if isinstance(node, dict) else None
        return node

    def value(self, key: str) -> Any:
        node, trail = self._tree, ""
        for part in key.split(".") if key else []:
            known = self._mapping(node, trail)
            if part not in known:
                hint = suggest(part, map(str, known))
                raise InputError(f"{self.path}: there is no {trail}{part}. {hint}")
            node, trail = known[part], f"{trail}{part}."
        return node

    def names(self, key: str) -> list[Any]:
        """The keys inside a section, in order."""
        return list(self._mapping(self.value(key), key))

    def section[S: Settings](self, key: str, kind: type[S]) -> S:
        try:
            return kind.model_validate(self._mapping(self.value(key), key))
        except ValidationError as failure:
            errors = sorted(failure.errors(), key=lambda error: -len(error["loc"]))
        # A mistyped key is also reported as a missing one, which says less.
        typo = any(error["type"] == "extra_forbidden" for error in errors)
        problems, seen = Problems(), set()
        for error in errors:
            # A value that fits no member of a union fails once for each.
            if error["loc"][:1] not in seen and not (typo and error["type"] == "missing"):
                problems.add(f"{self.path}: {self._explain(key, kind, error)}")
                seen.add(error["loc"][:1])
        problems.refuse()
        raise AssertionError("a validation error without errors")

    def _explain(self, key: str, kind: type[Settings], error: ErrorDetails) -> str:
        node, parts = self.value(key), []
        part: Any
        for part in error["loc"]:  # among the keys stand the names of unions' members
            places = range(len(node)) if isinstance(node, list) else node
            if isinstance(node, dict | list) and part in places:
                node = node[part]
            elif not (error["type"] == "missing" and part == error["loc"][-1]):
                continue
            parts.append(str(part))
        name = ".".join([key, *parts])
        if error["type"] in ("extra_forbidden", "invalid_key"):
            if len(parts) > 1:
                kind = _nested(kind.model_fields[parts[0]].annotation) or kind
            return f"{name} is not a setting. {suggest(str(error['loc'][-1]), kind.model_fields)}"
        if error["type"] == "missing":
            return f"{name} is missing. Add it."
        value = f" is {error['input']!r}" if error["loc"] else ""
        remedy = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        if error["type"] == "path_type":
            remedy = "Give the path of a folder"
        return f"{name}{value}. {remedy}."

    def _mapping(self, node: Any, key: str) -> dict:
        if not isinstance(node, dict):
            name = key.rstrip(".") or "the file"
            raise InputError(f"{self.path}: {name} is {node!r}. Give `key: value` lines, or {{}}.")
        return node


def _nested(annotation: Any) -> type[Settings] | None:
    """The settings that a key holds, however deep in lists and unions."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(_nested, get_args(annotation))), None)
