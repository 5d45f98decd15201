"""The files that a model's encoder uses, and the guard against a process with older ones."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from heschl.core import code, paths
from heschl.core.digests import hash_file, list_files
from heschl.core.errors import InputError
from heschl.core.files import write_json
from heschl.nets.settings import NetSettings

_loaded_digests: dict[Path, str] = {}  # of each file when this process first used it


@dataclass(frozen=True)
class ArchitectureCode:
    """Only `digest` is set for a built-in architecture, whose files are Heschl's."""

    digest: str
    package: str = ""  # the top-level package or module of a custom network
    location: Path = Path()  # its directory or file
    file_digests: dict[Path, str] = field(default_factory=dict)

    def prepare_import(self) -> None:
        """Make the package importable, or refuse if this process would run another version."""
        if not self.package:
            return
        if find_module_location(self.package) != self.location:
            sys.path.insert(0, str(self.location.parent))
        if (actual := find_module_location(self.package)) != self.location:
            raise InputError(
                f"A running process has imported {self.package!r} from {actual}, expected "
                f"{self.location}. Restart the Dask workers or the Python session."
            )
        is_imported = self.package in sys.modules
        start_time = psutil.Process().create_time()
        for path, expected in self.file_digests.items():
            is_stale = not path.is_file() or hash_file(path) != expected
            if not is_stale and is_imported and not _loaded_digests:  # by code other than Heschl's
                is_stale = path.stat().st_mtime > start_time
            if is_stale or _loaded_digests.get(path, expected) != expected:
                raise InputError(
                    f"A running process has stale model code: {path} changed after it was loaded. "
                    "Restart the Dask workers or the Python session."
                )
        _loaded_digests.update(self.file_digests)


def find_module_location(name: str) -> Path | None:
    """Return the directory of a top-level package or the file of a module, without running it."""
    if (spec := find_spec(name)) is None:
        return None
    location = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(location).resolve() if location else None


def expand_locations(locations: list[Path]) -> list[Path]:
    """Return the files among `locations`, and those below its directories."""
    return [root / f.directory / f.name for root in locations for f in list_files(root)]


def find_architecture_code(net: NetSettings) -> ArchitectureCode:
    """Find the files of `net.architecture`. A custom one is traced again if any has changed."""
    module, is_custom, _ = net.architecture.partition(":")
    if not is_custom:
        return ArchitectureCode(code.compute_digest(f"heschl.nets.architectures.{module}"))
    package = module.partition(".")[0]
    if (location := find_module_location(package)) is None:
        raise InputError(
            f"architecture is {net.architecture}, but there is no {package!r} to import. "
            "Put its file in src/custom."
        )
    key = hashlib.sha256(repr((net, location, Path.cwd())).encode()).hexdigest()[:24]
    cache_path = paths.SCRATCH / f"architecture-{key}.json"
    with suppress(OSError, ValueError):
        cached = json.loads(cache_path.read_bytes())
        result = _hash_locations(package, location, cached["locations"])
        if result.digest == cached["digest"]:
            return result
    locations, is_complete = _run_trace(net)
    result = _hash_locations(package, location, locations)
    if is_complete:
        write_json(cache_path, {"locations": locations, "digest": result.digest})
    return result


def _hash_locations(package: str, location: Path, other_locations: list[str]) -> ArchitectureCode:
    files = expand_locations([location, *map(Path, other_locations)])
    file_digests = {path: hash_file(path) for path in files}
    # Without directories, so that a clone elsewhere has the same digest.
    content = sorted((path.name, digest) for path, digest in file_digests.items())
    digest = hashlib.sha256(repr(content).encode()).hexdigest()
    return ArchitectureCode(digest, package, location, file_digests)


def _run_trace(net: NetSettings) -> tuple[list[str], bool]:
    """Return what the network uses, and whether it ran. Training reports why it did not."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "locations.json")
        command = [sys.executable, "-P", "-m", "heschl.nets.file_trace", str(output_path)]
        process = subprocess.run(
            command, input=net.model_dump_json().encode(), env=environment, capture_output=True
        )
        locations = json.loads(output_path.read_bytes()) if output_path.exists() else []
    return locations, process.returncode == 0
