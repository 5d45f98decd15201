"""Listeners, recordings and events tables in a study that the analysis does not use."""

import re
from contextlib import suppress
from glob import escape

from heschl.core.errors import InputError
from heschl.study import layout
from heschl.study.channel_names import format_names
from heschl.study.files import RunFile, find_runs, is_selected
from heschl.study.settings import StudySettings


def describe_omissions(study: StudySettings, used_listeners: set[str]) -> list[str]:
    """Return a sentence for each kind of omission that no setting asks for by name."""
    runs = find_runs(study)
    labels = {listener.removeprefix("sub-") for listener in used_listeners}
    listeners = _list_listener_directories(study) | {run.listener for run in runs}
    unused_listeners = [
        name
        for name in sorted(listeners - {"emptyroom"})
        if name.removeprefix("sub-") not in labels and not study.listeners
    ]
    used_paths = {file.path for run in runs for file in (run, run.original) if file}
    unused_recordings = [
        path.name
        for path in filter(layout.is_recording, layout.list_data_files(study.root))
        if path not in used_paths and is_selected(RunFile.from_bids_path(path), study)
    ]
    descriptions = []
    if unused_listeners:
        descriptions.append(f"Listeners without a run in use: {', '.join(unused_listeners)}.")
    if unused_recordings:
        key = "study.recordings" if study.recordings else "study.channels"
        descriptions.append(f"Left out by {key}: {format_names(unused_recordings)}.")
    if study.recordings and (tables := _list_unused_events(runs, study)):
        descriptions.append(f"Events tables of no run in use: {format_names(tables)}.")
    return descriptions


def _list_listener_directories(study: StudySettings) -> set[str]:
    """Return the labels of sub-* directories, and of those that study.recordings describes."""
    labels = {path.name[4:] for path in study.root.glob("sub-*/", case_sensitive=False)}
    match = re.match(r"([^{}*]*)\{listener\}([^{}*/]*)/", study.recordings or "")
    if match:
        prefix, suffix = match.groups()
        for directory in study.root.glob(f"{escape(prefix)}*{escape(suffix)}/"):
            name = directory.relative_to(study.root).as_posix()
            # Without a prefix such as sub-, the pattern matches `stimuli` too.
            if not name.startswith(".") and (
                prefix.rpartition("/")[2]
                or any(
                    p.name.endswith((*layout.EXTENSIONS, "_events.tsv"))
                    for p in directory.glob("*")
                )
            ):
                labels.add(name.removeprefix(prefix).removesuffix(suffix).removeprefix("sub-"))
    return labels


def _list_unused_events(runs: list[RunFile], study: StudySettings) -> list[str]:
    if study.events or study.listeners or study.task or study.exclude:
        return []
    tables = {
        table
        for directory in {run.path.parent for run in runs}
        for table in directory.glob("*_events.tsv", case_sensitive=False)
    }
    for run in runs:
        for file in filter(None, (run, run.original)):
            with suppress(InputError):  # reported when the run's events are read
                tables.discard(file.sidecar("events"))
    return sorted(table.relative_to(study.root).as_posix() for table in tables)
