"""Make a project, or update one after an upgrade."""

import shutil
import subprocess
from io import StringIO
from itertools import count
from pathlib import Path

from ruamel.yaml import YAML

from heschl.core.console import say
from heschl.core.errors import InputError
from heschl.core.files import atomic
from heschl.core.params import Params
from heschl.init import template


def run(folder: Path, update: bool) -> None:
    version = template.version_in(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    if version is None and (folder / template.PIPELINE).exists():
        raise InputError(
            f"{folder / template.PIPELINE} was not written by `heschl init`. Name another folder."
        )
    if version is None and update:
        raise InputError(f"{folder} holds no project to update. Leave out --update.")
    _start_git(folder)
    for name in template.FILES:
        if not (folder / name).exists():
            _write(folder / name, template.text(name))
        elif version is None:
            say(f"Kept your {name}. `heschl init --update` adds what it lacks.")
    if update:
        _update(folder, stale=version != template.version())
    template.validate_version(folder)
    say(f"{folder.resolve()} is ready. Run `dvc repro` there.")


def _start_git(folder: Path) -> None:
    if (folder / ".git").exists():
        return
    if not (git := shutil.which("git")):
        raise InputError("A project needs git, which is not on the PATH. Install it.")
    done = subprocess.run([git, "init", "--quiet", "--", folder], capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise InputError(f"git could not make {folder} ({reason}). Name another folder.")


def _write(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def _update(folder: Path, stale: bool) -> None:
    for name in template.IGNORES:
        own = (folder / name).read_text(encoding="utf-8").splitlines()
        lines = template.text(name).splitlines()
        _append(folder / name, "".join(f"{line}\n" for line in lines if line not in own))
    # DVC cannot even read a pipeline that names a section which the settings lack.
    own, shipped = Params(folder / "params.yaml").names(""), YAML(typ="safe", pure=True)
    sections = shipped.load(template.text("params.yaml"))
    if new := {key: value for key, value in sections.items() if key not in own}:
        YAML().dump(new, text := StringIO())
        _append(folder / "params.yaml", text.getvalue())
    # The pipeline comes last, since its stamp says that the update is complete.
    for name in ("src/run.py", template.PIPELINE):
        path = folder / name
        if stale and path.read_text(encoding="utf-8") != template.text(name):
            names = (path.with_name(f"{path.name}.old{i or ''}") for i in count())
            shutil.copyfile(path, old := next(each for each in names if not each.exists()))
            _write(path, template.text(name))
            say(f"Replaced {name}. Copy any changes of your own from {old.name}.")


def _append(path: Path, text: str) -> None:
    if text:
        _write(path, path.read_text(encoding="utf-8").rstrip("\n") + "\n" + text)
        say(f"Added to {path}:\n{text}")
