"""The files in the datatype directories of a BIDS study: recordings, and files without one.

MNE-BIDS's own search skips files that are not fetched, and so would drop runs.
"""

import re
from collections import defaultdict
from pathlib import Path

from heschl.core.errors import Problems
from heschl.study.settings import StudySettings
from heschl.study.sidecars import (
    DATATYPES,
    has_conflict,
    parse_entities,
    parse_normalised_entities,
    parse_suffix,
)

EXTENSIONS = (
    *(".fif", ".fif.gz", ".con", ".sqd", ".ds", ".pdf"),
    *(".vhdr", ".edf", ".bdf", ".gdf", ".set", ".cdt", ".cnt", ".mff", ".mefd", ".nwb"),
)
# By study.channels, in order of preference. An MEG file may hold EEG channels too.
_DIRECTORIES = {"auto": DATATYPES, "eeg": ("eeg", "meg", "ieeg")} | dict.fromkeys(
    ("meg", "mag", "grad"), ("meg",)
)


def list_data_files(root: Path) -> list[Path]:
    """Return the recordings and sidecars of all listeners, in any letter case."""
    directories = [
        directory
        for pattern in ("sub-*/*/", "sub-*/ses-*/*/")
        for directory in root.glob(pattern, case_sensitive=False)
        if directory.name.casefold() in DATATYPES
    ]
    return sorted(
        path
        for directory in directories
        for path in directory.glob("sub-*", case_sensitive=False)
        if parse_entities(path).get("sub", "emptyroom") != "emptyroom"
        and parse_entities(path).get("acq") not in ("calibration", "crosstalk")
    )


def is_first_part(path: Path) -> bool:
    """MNE reads the later parts of a large FIF file through the first."""
    first_name = re.sub(r"-\d+\.fif$", ".fif", path.name)
    is_continuation = first_name != path.name and path.with_name(first_name).exists()
    return not is_continuation and not re.search(r"_split-(?!0*1_)", path.name)


def is_recording(path: Path) -> bool:
    suffix, dot, extension = path.name.casefold().rpartition("_")[2].partition(".")
    return (
        suffix == _get_datatype(path)
        and (not dot or dot + extension in EXTENSIONS)  # a BTi directory has no extension
        and "task" in parse_entities(path)
        and is_first_part(path)
    )


def _get_datatype(path: Path) -> str:
    return path.parent.name.casefold()


def _get_listener(path: Path) -> str:
    return parse_entities(path)["sub"]


def find_orphans(paths: list[Path]) -> list[Path]:
    """Return the signal files and sidecars among `paths` that belong to no recording."""
    recordings = defaultdict(list)
    for path in filter(is_recording, paths):
        recordings[path.parent].append(_parse_run_entities(path))
    orphans = []
    for path in paths:
        suffix, entities = parse_suffix(path), _parse_run_entities(path)
        if suffix in DATATYPES and path.suffix.casefold() != ".json":
            if entities not in recordings[path.parent]:
                orphans.append(path)
        elif suffix in (*DATATYPES, "events", "channels") and all(
            has_conflict(entities, recording) for recording in recordings[path.parent]
        ):
            orphans.append(path)
    return orphans


def _parse_run_entities(path: Path) -> dict[str, str]:
    return {key: label for key, label in parse_normalised_entities(path).items() if key != "split"}


def choose_datatypes(recordings: list[Path], study: StudySettings) -> list[Path]:
    """Keep each listener's recordings of the first datatype that study.channels allows."""
    datatypes = defaultdict(set)
    for path in recordings:
        datatypes[_get_listener(path)].add(_get_datatype(path))
    preference = _DIRECTORIES.get(study.channels[0], ("ieeg",))
    chosen = {
        listener: next((datatype for datatype in preference if datatype in available), None)
        for listener, available in datatypes.items()
    }
    return [path for path in recordings if _get_datatype(path) == chosen[_get_listener(path)]]


def validate_completeness(
    chosen: list[Path], recordings: list[Path], orphans: list[Path], study: StudySettings
) -> None:
    """Refuse a listener, a session or a run that `chosen` omits without a setting that says so."""
    problems = Problems()
    datatypes = {_get_listener(path): _get_datatype(path) for path in chosen}
    is_automatic = study.channels == ["auto"]
    if is_automatic and len(set(datatypes.values())) > 1:
        examples = {datatype: listener for listener, datatype in sorted(datatypes.items())}
        description = " and ".join(f"{name} for listener {n}" for name, n in examples.items())
        problems.add(
            f"study.channels is auto, which would take {description}. Set study.channels to one "
            "type, and name the listeners who have it in study.listeners."
        )
    tasks = {parse_entities(path)["task"] for path in chosen}
    session_tasks = {(path.parent.parent, parse_entities(path)["task"]) for path in chosen}
    for path in recordings:
        listener, task = _get_listener(path), parse_entities(path)["task"]
        directory = next(p for p in path.parents if p.name.casefold().startswith("sub-"))
        if directory.name.casefold() != f"sub-{listener}".casefold():
            problems.add(f"{path} is named for listener {listener}. Rename it, or move it.")
        elif listener not in datatypes:
            problems.add(
                f"Listener {listener} has {_get_datatype(path)} recordings only, and "
                f"study.channels is {study.channels}. Leave them out of study.listeners."
            )
        elif is_automatic and task in tasks and (path.parent.parent, task) not in session_tasks:
            problems.add(
                f"{path} would be left out, because study.channels is auto and takes the "
                f"{datatypes[listener]} recordings of listener {listener}. Set study.channels."
            )
    reported_runs = set()
    # Of the files of one run, a signal file is the most informative and a JSON file the least.
    for path in sorted(orphans, key=lambda p: (p.suffix == ".json", p.suffix == ".tsv")):
        stem = path.name.rpartition("_")[0]
        is_used = datatypes.get(_get_listener(path), _get_datatype(path)) == _get_datatype(path)
        if is_used and stem not in reported_runs:
            reported_runs.add(stem)
            problems.add(
                f"{path} belongs to no readable recording. One is named "
                f"sub-*_task-*_{_get_datatype(path)} with an extension of {' '.join(EXTENSIONS)}. "
                f"Add or rename it, or put {stem!r} in study.exclude."
            )
    problems.refuse()
