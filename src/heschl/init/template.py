"""The files of a new project. They are the repository's own, which the wheel carries."""

import hashlib
import re
from pathlib import Path

from heschl.core.code import PACKAGE
from heschl.core.errors import InputError

PIPELINE = "dvc.yaml"
IGNORES = (".dvc/.gitignore", ".dvcignore", ".gitattributes", ".gitignore")
FILES = (PIPELINE, "params.yaml", "src/run.py", "src/custom/__init__.py", ".dvc/config", *IGNORES)
_STAMP = "# Written by `heschl init`, from pipeline "


def original(name: str) -> str:
    # In the wheel they have other names, lest git or DVC act on them inside an environment.
    shipped = PACKAGE / "init" / "files" / f"{name.replace('/', '-')}.in"
    return (shipped if shipped.exists() else PACKAGE.parents[1] / name).read_text(encoding="utf-8")


def text(name: str) -> str:
    """The file as a project has it. The pipeline gains a first line with its version."""
    if name != PIPELINE:
        return original(name)
    return f"{_STAMP}{version()}. Keep this line.\n{original(name)}"


def version() -> str:
    """Of the files that must match the installed code."""
    return hashlib.sha256((original(PIPELINE) + original("src/run.py")).encode()).hexdigest()[:12]


def version_in(folder: Path) -> str | None:
    """That from which a project's pipeline was made, whatever was added since; None if none."""
    path = folder / PIPELINE
    found = path.is_file() and re.search(f"{_STAMP}(\\w+)".encode(), path.read_bytes())
    return found[1].decode() if found else None


def validate_version(project_directory: Path) -> None:
    """Refuse a pipeline of another version, whose dependencies would not match the code."""
    if (actual := version_in(project_directory)) not in (None, version()):
        raise InputError(
            f"dvc.yaml is pipeline {actual}, but this Heschl has {version()}. "
            "Run `heschl init --update`, or install the Heschl that made it."
        )
