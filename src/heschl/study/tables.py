"""A run's events, gathered from wherever the study keeps them."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mne

from heschl.core.errors import InputError, suggest
from heschl.core.tables import Row, read_table
from heschl.study import markers
from heschl.study.file_annotations import Annotation, read_annotations
from heschl.study.files import RunFile, bids_runs, study_file
from heschl.study.logs import join_log
from heschl.study.onsets import reconcile_samples, remove_edf_gaps
from heschl.study.recordings import open_raw
from heschl.study.row_filters import select_run_rows
from heschl.study.row_roles import RowClassifier
from heschl.study.settings import StudySettings

OpenRecording = Callable[[], mne.io.BaseRaw]


@dataclass(frozen=True)
class Events:
    """Onsets are in seconds from the file's first sample, on the recording's clock."""

    source: str
    stimuli: list[tuple[str, Row]]  # each with its label
    rows: list[Row]  # all but the markers, the stimuli's among them
    markers: list[Annotation]  # of discontinuities


class EventReader:
    def __init__(self, study: StudySettings) -> None:
        self._study = study
        self.columns: set[str] = set()  # of all tables so far, for hints

    def read(self, file: RunFile, open_recording: OpenRecording) -> Events:
        """`open_recording` returns `file` opened, and is called only where the header is needed."""
        study = self._study
        source, rows, others = self._read_rows(file, open_recording)
        self.columns |= {name for row in rows for name in row.cells}
        classifier = RowClassifier(file, study)
        rows, marker_annotations = classifier.split_markers(rows)
        others, other_markers = classifier.split_markers(others)

        chosen = list(filter(classifier.is_selected, rows))
        if study.log and chosen:
            joined = join_log(chosen, study.log, file, study, source)
            self.columns |= set(joined[0].cells)
            replaced = set(map(id, chosen))
            rows, chosen = [row for row in rows if id(row) not in replaced] + joined, joined
        stimuli = [(label, row) for row in chosen if (label := classifier.get_label(row))]
        if study.rows and stimuli and len(stimuli) < len(chosen):
            row = next(row for row in chosen if not classifier.get_label(row))
            raise InputError(
                f"{row.where} passes study.rows, but has no {study.stimulus_column!r}. Add it."
            )
        return Events(source, stimuli, rows + others, marker_annotations + other_markers)

    def _read_rows(
        self, file: RunFile, open_recording: OpenRecording
    ) -> tuple[str, list[Row], list[Row]]:
        """Return the stimuli's source and its rows, and the run's own table if that is another."""
        study = self._study
        file.require_fetched("events*")
        sidecar = file.sidecar("events")
        if study.events is None:
            if sidecar is None:
                return str(file.path), self._of_original(file, open_recording), []
            return str(sidecar), self._read_timed_rows(sidecar, file, open_recording), []
        source = file.path
        if study.events == "none":
            rows = [Row(str(source), {"onset": "0"})]
        elif study.events == "annotations":
            rows = _convert_annotations(read_annotations(open_recording(), source), source)
        else:
            source = study_file(study, file.fill(study.events))
            rows = self._read_timed_rows(source, file, open_recording, study.events)
        others = []
        if sidecar and source.absolute() != sidecar.absolute():
            others = _read(sidecar, ["onset"])
            if any(map(RowClassifier(file, study).is_stimulus, rows)):
                raw = open_recording()
                others = reconcile_samples(others, raw, file, study, lambda _: False)
                others = remove_edf_gaps(others, raw, file, study, lambda _: False)
        return str(source), rows, others

    def _read_timed_rows(
        self, table: Path, file: RunFile, open_recording: OpenRecording, pattern: str | None = None
    ) -> list[Row]:
        """Return the rows for `file`, with `onset` in seconds of its stored samples.

        `pattern` is the value of study.events, if `table` may also list other runs.
        """
        study = self._study
        column = study.onset_column
        rows = _read(table, [column])
        if pattern:
            rows = select_run_rows(rows, pattern, file)
        if study.onset_unit == "samples":  # MNE's, which go on counting after a crop
            raw = open_recording()
            return _retimed(rows, column, raw.first_samp, raw.info["sfreq"])
        if column.casefold() != "onset":
            rows = _retimed(rows, column, 0, 1)
        is_stimulus = RowClassifier(file, study).is_stimulus
        if not any(map(is_stimulus, rows)):  # such as rest, which is left out without being opened
            return rows
        if column.casefold() == "onset":
            rows = reconcile_samples(rows, open_recording(), file, study, is_stimulus)
        return remove_edf_gaps(rows, open_recording(), file, study, is_stimulus)

    @cached_property
    def _originals(self) -> list[RunFile]:
        return bids_runs(self._study) if self._study.recordings else []

    def _of_original(self, file: RunFile, open_recording: OpenRecording) -> list[Row]:
        """A derivative without events takes those of the run that it was made from."""
        alike = [other for other in self._originals if other.entities == file.entities]
        table = alike[0].sidecar("events") if len(alike) == 1 else None
        if table is None:
            return []
        remedy = "Put an events table beside it, or name one in study.events."
        try:
            original = open_raw(alike[0])
        except InputError as error:
            raise InputError(f"{file.path} may have been cropped, but {error} {remedy}") from None
        raw = open_recording()
        cropped, slack = raw.first_time - original.first_time, 2 / raw.info["sfreq"]
        spare = original.duration - raw.duration
        # Only FIF files remember where they were cropped, and only if they are in one piece.
        has_joins = any(map(markers.is_reserved_name, raw.annotations.description))
        has_joins = has_joins or "boundary" in raw.annotations.description
        known = slack < cropped < spare + slack and not has_joins
        if abs(spare) > slack and not known:
            raise InputError(
                f"{file.path} lasts {raw.duration:g} s and its original {original.duration:g} s, "
                f"so the onsets in {table} may not fit it. {remedy}"
            )
        rows = self._read_timed_rows(table, alike[0], lambda: original)
        # A converted file may have lost the original's markers, and never has its EDF+D gaps.
        annotations = read_annotations(original, alike[0].path)
        joins = [item for item in annotations if markers.is_reserved_name(item.name)]
        rows += _convert_annotations(joins, alike[0].path)
        return _retimed(rows, "onset", cropped if known else 0, 1)


def _convert_annotations(annotations: list[Annotation], path: Path) -> list[Row]:
    return [
        _unpacked(
            Row(
                f"{path}, annotation {index}",
                {"onset": repr(onset), "duration": repr(float(duration)), "trial_type": name},
            )
        )
        for index, (onset, duration, name) in enumerate(annotations, 1)
    ]


def _read(table: Path, required: list[str]) -> list[Row]:
    return [_unpacked(row) for row in read_table(table, required)]


def _unpacked(row: Row) -> Row:
    """Some datasets pack their columns into `trial_type`, as a Python dict."""
    if not re.match(r"""\{\s*['"]""", row["trial_type"]):
        return row
    try:
        packed = ast.literal_eval(re.sub(r":\s*(nan|NaN)\s*(?=[,}])", ": None", row["trial_type"]))
        cells = {str(k).casefold(): str(v) for k, v in packed.items() if v is not None}
    except ValueError, SyntaxError, AttributeError:
        raise InputError(f"{row.where}: trial_type is not a whole dict. Mend it.") from None
    return Row(row.where, cells | row.cells)


def _retimed(rows: list[Row], column: str, zero: float, per_second: float) -> list[Row]:
    def onset(row: Row) -> str:
        return row[column] and repr(float((row.number(column) - zero) / per_second))

    return [Row(row.where, row.cells | {"onset": onset(row)}) for row in rows]


def explain_no_stimuli(study: StudySettings, columns: set[str]) -> str:
    column = study.stimulus_column
    for name in study.rows:
        if name.casefold() not in columns:
            return f"study.rows asks for the column {name!r}. {suggest(name, columns)}"
    if not columns:
        return (
            f"No recording in {study.root} has events. Name a table in study.events, or set it to "
            "annotations, or to none if each run starts with its audio."
        )
    rows = f" in the rows {study.rows}" if study.rows else ""
    return (
        f"study.stimulus_column is {column!r}, but no events table in {study.root} names a "
        f"stimulus there{rows}. {suggest(column, columns - {column.casefold()})}"
    )
