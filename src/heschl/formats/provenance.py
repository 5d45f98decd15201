"""Provenance records: the settings, inputs and code that each stage's outputs were made from.

A record is an output of its stage, but a dependency of none. Inside the other outputs, these
digests would make DVC rerun every later stage after a change that alters no value.
"""

import json
import reprlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from heschl.core import paths
from heschl.core.digests import hash_file
from heschl.core.errors import InputError
from heschl.core.files import atomic
from heschl.core.params import Params

VERSION = 1

# From a path in a record to its current digest, or to None if it is not to be compared.
type DigestFunction = Callable[[str], str | None]


@dataclass(frozen=True)
class ProvenanceRecord:
    """Paths are relative to the project, as `dvc.yaml` gives them."""

    stage: str  # DVC's name, such as trf-arrays@envelope
    command: str  # such as heschl trf envelope
    settings: dict[str, Any]  # by dotted key
    inputs: dict[str, str]  # digests by path
    outputs: dict[str, str]  # likewise; empty until the stage has succeeded once
    upstream: list[str]  # the records of the stages that made the inputs


@dataclass(frozen=True)
class Mismatch:
    record: ProvenanceRecord
    description: str
    is_setting: bool = False

    @property
    def message(self) -> str:
        return f"{self.description} Run `dvc repro`, or `{self.record.command}` by hand."


def write_record(path: Path, record: ProvenanceRecord) -> None:
    with atomic(path) as temporary_path:
        text = json.dumps({"version": VERSION} | asdict(record), indent=2, ensure_ascii=False)
        temporary_path.write_text(f"{text}\n", encoding="utf-8", newline="\n")


def read_record(path: Path) -> ProvenanceRecord | None:
    """Return None if there is no record, as for the outputs of a Heschl that wrote none."""
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("version")) <= VERSION:
            return ProvenanceRecord(**content)
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"{path} is damaged. Delete it and run `dvc repro`.") from None
    raise InputError(f"{path} has format version {version}. Upgrade Heschl to read it.")


def read_settings(params: Params, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of `keys` as a record holds them after a round trip through JSON."""
    values = {key: params.get(key) for key in keys}
    return json.loads(json.dumps(values, default=str, skipkeys=True))


def describe_setting_change(previous: dict, current: dict, prefix: str = "") -> str | None:
    """Name the first setting that differs, as in "trf.tmax changed from 0.4 to 0.8"."""
    for key in previous | current:
        old, new = previous.get(key), current.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if description := describe_setting_change(old, new, f"{prefix}{key}."):
                return description
        elif key not in previous or key not in current:
            return f"{prefix}{key} was {'added' if key in current else 'removed'}"
        elif [old] != [new]:  # in a list, JSON's NaN equals itself
            formatter = reprlib.Repr(maxstring=200)
            return f"{prefix}{key} changed from {formatter.repr(old)} to {formatter.repr(new)}"
    return None


def are_nested(first: str, second: str) -> bool:
    """Whether the paths are equal, or one lies inside the other."""
    first_parts, second_parts = PurePosixPath(first).parts, PurePosixPath(second).parts
    depth = min(len(first_parts), len(second_parts))
    return depth > 0 and first_parts[:depth] == second_parts[:depth]


def hash_hdf5_file(project_directory: Path, name: str) -> str | None:
    """A DigestFunction for the HDF5 files alone, of which it reads only the checksums."""
    path = project_directory / name
    return hash_file(path) if path.suffix == ".h5" and path.is_file() else None


def iter_mismatches(
    record_paths: Iterable[str],
    used_paths: Iterable[str],
    params: Params,
    get_digest: DigestFunction,
) -> Iterator[Mismatch]:
    """Yield what has changed since the stages of `record_paths`, or earlier ones, ran.

    `used_paths` are the outputs of those stages that the caller reads. An earlier stage's
    mismatches come before those that they cause in a later one.
    """
    records: dict[str, ProvenanceRecord | None] = {}

    def visit_record(record_path: str, used: list[str]) -> Iterator[Mismatch]:
        is_new = record_path not in records
        if is_new:
            records[record_path] = read_record(params.path.parent / record_path)
        if (record := records[record_path]) is None:
            return
        subject = f"The output of `{record.command}`"
        if not record.outputs:
            yield Mismatch(record, f"{subject} is incomplete, because that command failed.")
            return
        for path, digest in record.outputs.items():
            is_used = any(are_nested(path, name) for name in used)
            if is_used and get_digest(path) not in (None, digest):
                yield Mismatch(record, f"{path} is damaged, or was changed after Heschl wrote it.")
        if not is_new:
            return
        current = read_settings(params, record.settings)
        if change := describe_setting_change(record.settings, current):
            yield Mismatch(record, f"{subject} is stale: {change}.", is_setting=True)
        for upstream_path in record.upstream:
            yield from visit_record(upstream_path, list(record.inputs))
        for path, digest in record.inputs.items():
            if get_digest(path) not in (None, digest):
                yield Mismatch(record, f"{subject} is stale: {describe_input(path)} has changed.")

    used_names = list(used_paths)
    for record_path in record_paths:
        yield from visit_record(record_path, used_names)


def describe_input(path: str) -> str:
    """Return `path`, or what it stands for if it is a fingerprint."""
    descriptions = {
        paths.CODE: "Heschl's code or the version of a numerical library",
        paths.ARCHITECTURES: f"a file of the network {PurePosixPath(path).stem!r}",
        paths.REVISIONS: f"the hub revision of {PurePosixPath(path).stem!r}",
        paths.INPUTS: "a file behind a linked directory or in a nested DVC project",
    }
    return descriptions.get(Path(path).parent, path)
