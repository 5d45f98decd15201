"""Running a stage only on current inputs, and recording what its outputs were made from."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from heschl.core import paths
from heschl.core.digests import hash_files, hash_path, list_files
from heschl.core.errors import InputError
from heschl.core.names import DVC_STAGE_VARIABLE
from heschl.core.params import Params
from heschl.formats.provenance import (
    ProvenanceRecord,
    are_nested,
    describe_input,
    describe_setting_change,
    hash_hdf5_file,
    iter_mismatches,
    read_settings,
    write_record,
)
from heschl.provenance.fingerprints import compute_fingerprint, is_fingerprint
from heschl.provenance.stages import Stage, list_stages


@contextmanager
def track_stage(params: Params, arguments: tuple[str, ...]) -> Iterator[None]:
    """Validate the inputs of the command with `arguments`, and write its record if it succeeds.

    DVC records a stage's settings and inputs when the command ends. If they changed while the block
    ran, this raises InputError, so that DVC records nothing.
    """
    stages = list_stages(params)
    stage = next((stage for stage in stages if stage.arguments == arguments), None)
    if stage is None or stage.record_path is None:
        yield
        return
    is_run_by_dvc = os.environ.get(DVC_STAGE_VARIABLE, "").rpartition(":")[2] == stage.name
    input_paths, upstream = _resolve_inputs(stage, stages)
    fingerprints = {
        path: compute_fingerprint(Path(path), params, stages, offline=False)
        for path in filter(is_fingerprint, stage.inputs)
    }
    _validate_upstream(upstream, input_paths, params, stages, is_run_by_dvc)
    if is_run_by_dvc:
        _validate_stored_fingerprints(fingerprints)
    listings = {path: list_files(Path(path)) for path in input_paths if Path(path).exists()}
    settings = read_settings(params, stage.setting_keys)
    record = ProvenanceRecord(
        stage.name, " ".join(["heschl", *arguments]), settings, {}, {}, upstream
    )
    record_path = Path(stage.record_path)
    is_first_run = not any(Path(path).exists() for path in [stage.record_path, *stage.outputs])
    if is_first_run:  # outputs without any record would be accepted as those of an older Heschl
        write_record(record_path, record)

    try:
        yield
    except Exception:
        if is_first_run and not any(Path(path).exists() for path in stage.outputs):
            record_path.unlink()
        raise

    inputs = {path: _hash_fingerprint(content) for path, content in fingerprints.items()}
    inputs |= {path: hash_files(Path(path), files) for path, files in listings.items()}
    outputs = {path: hash_path(Path(path)) for path in stage.outputs}
    changed_paths = [path for path, files in listings.items() if list_files(Path(path)) != files]
    changed_paths += [
        path
        for path, content in fingerprints.items()
        if compute_fingerprint(Path(path), params, stages, offline=True) not in (None, content)
    ]
    change = describe_setting_change(settings, read_settings(Params(), stage.setting_keys))
    if changed_paths:
        change = f"{describe_input(changed_paths[0])} changed"
        outputs = {}  # they may mix two versions of that input
    write_record(record_path, replace(record, inputs=inputs, outputs=outputs))
    if change:
        raise InputError(
            f"{change} while `{record.command}` ran, so its output is stale. Run it again."
        )


def _resolve_inputs(stage: Stage, stages: list[Stage]) -> tuple[list[str], list[str]]:
    """Return the paths that `stage` reads, and the records of the stages that write them.

    A directory of other stages' outputs is replaced by those outputs, since it can also hold the
    files of sources that the settings no longer name.
    """
    input_paths: list[str] = []
    record_paths: list[str] = []
    for path in stage.inputs:
        if is_fingerprint(path):
            continue
        producers = {
            output: other.record_path
            for other in stages
            for output in other.outputs
            if other is not stage and are_nested(output, path)
        }
        input_paths += [out for out in producers if out.startswith(f"{path}/")] or [path]
        record_paths += filter(None, producers.values())
    return input_paths, list(dict.fromkeys(record_paths))


def _hash_fingerprint(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _validate_upstream(
    record_paths: list[str],
    input_paths: list[str],
    params: Params,
    stages: list[Stage],
    is_run_by_dvc: bool,
) -> None:
    @cache
    def get_current_digest(path: str) -> str | None:
        if not is_fingerprint(path):
            return hash_path(Path(path)) if Path(path).exists() else None
        if Path(path).parent == paths.INPUTS:  # the digest of the whole directory covers it
            return None
        content = compute_fingerprint(Path(path), params, stages, offline=True)
        return None if content is None else _hash_fingerprint(content)

    # DVC has just compared the code and the user's files itself, by its own ignore rules.
    get_digest = partial(hash_hdf5_file, Path()) if is_run_by_dvc else get_current_digest
    for mismatch in iter_mismatches(record_paths, input_paths, params, get_digest):
        if is_run_by_dvc:
            raise InputError(
                f"{mismatch.description} Run `dvc repro`. If that repeats this message, first run "
                f"`dvc repro --force --single-item {mismatch.record.stage}`."
            )
        raise InputError(mismatch.message)


def _validate_stored_fingerprints(fingerprints: dict[str, Any]) -> None:
    """`dvc.lock` will name the stored fingerprints, so they must describe what this stage uses."""
    for path, content in fingerprints.items():
        if json.loads(Path(path).read_bytes()) != content:
            raise InputError(
                f"{path} is stale: {describe_input(path)} changed after it was written. "
                "Run `dvc repro`."
            )
