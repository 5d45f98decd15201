"""What `heschl check` reports and validates of headers, sidecars and sensor positions."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from heschl.core.console import say
from heschl.core.errors import InputError, Problems
from heschl.core.params import Params
from heschl.formats.responses import INTRACRANIAL
from heschl.study.channel_names import MEG_TYPES, format_names
from heschl.study.geometry import compute_head_movement, is_rigid, validate_scale
from heschl.study.omissions import describe_omissions
from heschl.study.plan import Hearer, Plan
from heschl.study.sensors import positions
from heschl.study.settings import StudySettings


def print_diagnostics(plan: Plan, study: StudySettings) -> None:
    """Print each distinct warning once, then unused files and head movement."""
    file_names = defaultdict(list)
    for run in plan.runs:
        for message in dict.fromkeys(run.recording.warnings):
            file_names[message].append(run.recording.path.name)
    for message, (first_name, *other_names) in file_names.items():
        others = f" and {len(other_names)} more" if other_names else ""
        say(f"Warning for {first_name}{others}: {message}")
    for description in describe_omissions(study, {run.listener for run in plan.runs}):
        say(description)
    for listener in plan.listeners:
        _print_head_movement(listener)


def _print_head_movement(listener: Hearer) -> None:
    recordings = [run.recording for run in listener.runs]
    if not any(recordings[0].types[name] in MEG_TYPES for name in listener.channels):
        return
    transforms = [
        (recording.path.name, recording.head_transform)
        for recording in recordings
        if recording.head_transform is not None and is_rigid(recording.head_transform)
    ]
    if len(transforms) < 2:
        return
    (first_name, first), *later = transforms
    movements = [(*compute_head_movement(first, matrix), name) for name, matrix in later]
    millimetres, _, name = max(movements)
    degrees = max(rotation for _, rotation, _ in movements)
    if round(millimetres, 1) or round(degrees, 1):
        say(
            f"Head movement of listener {listener.name} between runs: up to {millimetres:.1f} mm "
            f"(from {first_name} to {name}) and {degrees:.1f} degrees."
        )


def validate_positions(params: Params, plan: Plan, problems: Problems) -> None:
    """Validate the source spaces, and the sensor positions that the analyses need."""
    for name in params.names("source_spaces"):
        from heschl.localise.stage import Localiser  # slow to import, and seldom needed

        with problems:
            localiser = Localiser(params, name)
            localiser.require_files([listener.name for listener in plan.listeners])
            for listener in plan.listeners:
                with problems:
                    recordings = [run.recording for run in listener.runs]
                    localiser.validate_geometry(recordings, listener.channels)
    if names := params.names("rsa"):
        with problems:
            _validate_searchlight_positions(plan, f"rsa.{names[0]}")


def _validate_searchlight_positions(plan: Plan, key: str) -> None:
    """As in the searchlight, a sensor needs a position in the first run of one listener."""
    paths: dict[str, Path] = {}
    positioned_names: set[str] = set()
    for listener in plan.listeners:
        recording, names = listener.runs[0].recording, listener.channels
        types = [recording.types[name] for name in names]
        if len(plan.listeners) > 1 and set(types) & set(INTRACRANIAL):
            raise InputError(f"{key}: no two heads share electrodes. Name one in study.listeners.")
        coordinates = positions(recording.open().info, names)
        validate_scale(coordinates, types, f"{key}: {recording.path}")
        is_known = np.isfinite(coordinates).all(1)
        positioned_names.update(np.array(names)[is_known])
        paths |= {name: recording.path for name in names if name not in paths}
    if missing := [name for name in paths if name not in positioned_names]:
        raise InputError(
            f"{key}: the position of {format_names(missing)} in {paths[missing[0]]} is not known, "
            "so no searchlight can be drawn. Add the positions to the recording or to "
            "electrodes.tsv, or mark those channels bad."
        )
