"""Run a custom encoder once, in a new process, and list the files and packages that it uses.

`python -m heschl.nets.file_trace OUTPUT` reads a `net` section as JSON from standard input, and
writes the paths to OUTPUT as JSON.
"""

import ast
import json
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import torch

from heschl.core import code
from heschl.nets.architecture_code import expand_locations, find_module_location
from heschl.nets.recogniser import create_encoder
from heschl.nets.settings import NetSettings

_FRAME_COUNT = 20
_IGNORED_PACKAGES = {*sys.stdlib_module_names, *code.NUMERICAL_LIBRARIES, "heschl"}
_SYSTEM_DIRECTORIES = [
    Path(directory).resolve()
    for directory in (
        *site.getsitepackages(),
        *(entry for entry in sys.path if entry.endswith("-packages")),
        sysconfig.get_path("stdlib"),
        str(code.PACKAGE),
        "/dev",
        "/etc",
        "/proc",
        "/sys",
    )
]


def _is_user_file(path: Path) -> bool:
    return os.path.isfile(path) and not any(map(path.is_relative_to, _SYSTEM_DIRECTORIES))  # noqa: PTH113


def _run_encoder(net: NetSettings) -> None:
    encoder = create_encoder(net)
    for is_training in (True, False):
        encoder.train(is_training)(torch.randn(2, _FRAME_COUNT, net.bands * net.stride), None)


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def _find_named_files(names: Iterator[str], directories: list[Path]) -> set[Path]:
    """Compiled readers, such as those of safetensors and h5py, raise no audit event."""
    candidates = (
        directory / name for name in names if "\0" not in name for directory in directories
    )
    return {path.resolve() for path in candidates if os.path.isfile(path)}  # noqa: PTH113


def _find_static_dependencies(locations: set[Path]) -> set[Path]:
    """Add what the sources in `locations` import or name, also in code that did not run."""
    pending, visited = expand_locations(list(locations)), set()
    while pending:
        path = pending.pop()
        if path in visited or path.suffix != ".py":
            continue
        visited.add(path)
        source = path.read_bytes()
        try:
            imports, nodes = code.list_imports(source), ast.walk(ast.parse(source))
        except SyntaxError:  # a file that the network does not import
            continue
        constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        locations |= _find_named_files(_iter_strings(constants), [Path(), path.parent])
        locations |= {code.PACKAGE / name for name in code.compute_file_digests(*imports)}
        for package in {name.partition(".")[0] for name in imports} - _IGNORED_PACKAGES:
            if (location := find_module_location(package)) and location not in locations:
                locations.add(location)
                pending += filter(_is_user_file, expand_locations([location]))
    return locations


def write_trace(net: NetSettings, output_path: Path) -> None:
    read_names: set[str] = set()
    written_names: set[str] = set()

    def record_open(event: str, arguments: tuple) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            name, _, flags = arguments
            is_write = flags & (os.O_WRONLY | os.O_RDWR)
            (written_names if is_write else read_names).add(os.fsdecode(name))

    sys.addaudithook(record_open)
    try:
        _run_encoder(net)
    finally:
        names = [source_from_cache(n) if n.endswith(".pyc") else n for n in read_names]
        locations = set(filter(_is_user_file, (Path(name).resolve() for name in names)))
        locations |= _find_named_files(_iter_strings(net.options), [Path()])
        package = net.architecture.partition(":")[0].partition(".")[0]
        locations |= set(filter(None, [find_module_location(package)]))
        locations = _find_static_dependencies(locations)
        locations -= {Path(name).resolve() for name in list(written_names)}  # such as a log
        output_path.write_text(json.dumps(sorted(map(str, locations))), encoding="utf-8")


if __name__ == "__main__":
    write_trace(NetSettings.model_validate_json(sys.stdin.buffer.read()), Path(sys.argv[1]))
