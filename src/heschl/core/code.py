"""The source files and libraries that a module of Heschl uses, found from its imports."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from heschl.core.digests import hash_file

PACKAGE = Path(__file__).parents[1]
# The libraries whose version can change a result: the distribution for each importable name.
NUMERICAL_LIBRARIES = {
    "eelbrain": "eelbrain",
    "gammatone": "gammatone",
    "mne": "mne",
    "mne_bids": "mne-bids",
    "nibabel": "nibabel",
    "numpy": "numpy",
    "pandas": "pandas",
    "pocketsphinx": "pocketsphinx",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "soundfile": "soundfile",
    "torch": "torch",
    "torchaudio": "torchaudio",
    "transformers": "transformers",
}
_DATA_SUFFIXES = (".csv", ".html", ".opus")
_EXTRA_LIBRARIES = ("pocketsphinx", "transformers")  # imported by `require_extra`


def compute_digest(*modules: str) -> str:
    """Return one digest of all the files that `modules`, such as `heschl.trf.stage`, use."""
    return hashlib.sha256(repr(compute_file_digests(*modules)).encode()).hexdigest()


def compute_file_digests(*modules: str) -> dict[str, str]:
    """Return a digest for each source file that `modules` use and each data file beside those.

    The keys are paths relative to the package. A module's name may end in `.*`.
    """
    files = _find_source_files(modules)
    for directory in {path.parent for path in files} - {PACKAGE}:
        files |= {path for path in directory.rglob("*.*") if path.suffix in _DATA_SUFFIXES}
    files_by_name = {path.relative_to(PACKAGE).as_posix(): path for path in files}
    return {name: hash_file(files_by_name[name]) for name in sorted(files_by_name)}


def get_library_versions(*modules: str) -> dict[str, str | None]:
    """Return the version of each numerical library that `modules` use; None if it is absent."""
    imported_names = set()
    for path in _find_source_files(modules):
        source = path.read_bytes()
        imported_names |= {name.partition(".")[0] for name in list_imports(source)}
        imported_names |= {
            name for name in _EXTRA_LIBRARIES if f'require_extra("{name}"'.encode() in source
        }
    if "numpy" in imported_names:
        imported_names.add("scipy")  # MNE, Eelbrain and scikit-learn compute with it
    return {
        distribution: _get_version(distribution)
        for name, distribution in NUMERICAL_LIBRARIES.items()
        if name in imported_names
    }


@cache
def list_imports(source: bytes) -> list[str]:
    """Return the absolute dotted names that `source` imports, also inside its functions."""
    names = []
    for node in _iter_statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def _iter_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Skip expressions, which hold most of the nodes and no import statement."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _iter_statements(child)


def _find_source_files(modules: tuple[str, ...]) -> set[Path]:
    files: set[Path] = set()
    pending, visited = list(modules), set()
    while pending:
        name = pending.pop()
        if name not in visited and name.startswith("heschl."):
            visited.add(name)
            for path in PACKAGE.glob(f"{name.removeprefix('heschl.').replace('.', '/')}.py"):
                files.add(path)
                pending += list_imports(path.read_bytes())
    return files


@cache
def _get_version(distribution: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        # A build tag such as +cpu depends on the machine, which must not invalidate a result.
        return version(distribution).partition("+")[0]
    except PackageNotFoundError:
        return None
