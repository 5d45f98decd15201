"""Mirror a dataset as links to its files, with other folders added to it.

DVC aborts on the dangling links of a partly fetched DataLad dataset, and does not look behind
a link to a folder. Here a file that is not fetched becomes an empty one, so that its run is
refused and not overlooked.
"""

from pathlib import Path

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.files import atomic
from heschl.core.params import Params
from heschl.study.settings import LinkedSettings


def run(params: Params, name: str) -> None:
    settings, view = params.section(f"linked.{name}", LinkedSettings), paths.linked(name)
    sources = {"": settings.root} | settings.add
    for source in sources.values():
        if not source.is_dir() or view.resolve().is_relative_to(source.resolve()):
            raise InputError(
                f"linked.{name}: {source} is not a folder apart from {view}. Correct it."
            )
    with atomic(view) as draft:
        for place, source in sources.items():
            _mirror(source.resolve(), draft / place, set())


def _mirror(source: Path, target: Path, above: set[Path]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in source.glob("[!.]*"):
        link = target / path.name
        if path.is_dir():
            if path.resolve() not in above:  # a link back up would never end
                _mirror(path, link, above | {source.resolve()})
            continue
        link.unlink(missing_ok=True)
        if not path.exists():
            link.touch()
        else:
            _link(link, path)


def _link(link: Path, path: Path) -> None:
    try:
        link.symlink_to(path)
    except OSError:  # Windows grants symbolic links only as a privilege
        try:
            link.hardlink_to(path.resolve())
        except OSError as error:
            raise InputError(
                f"No link can be made to {path} ({error.strerror}). Put the project on the same "
                "drive, turn on Windows's Developer Mode, or give a full copy as study.root."
            ) from None
