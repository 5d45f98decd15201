"""Joining a behavioural log with a run's events."""

import re

import numpy as np

from heschl.core.errors import InputError
from heschl.core.tables import Row, read_table
from heschl.study.files import RunFile, study_file
from heschl.study.row_filters import passes, select_run_rows
from heschl.study.settings import LogSettings, StudySettings

# Two successive intervals may differ between log and events by this, plus 0.1% for drift.
_LOG_TOLERANCE = 0.05


def join_log(
    events: list[Row], log: LogSettings, file: RunFile, study: StudySettings, source: str
) -> list[Row]:
    """Give the n-th event the cells of the log's n-th row. Its times stay the event's."""
    table = study_file(study, file.fill(log.table))
    required = [*log.rows, *filter(None, [log.time_column])]
    rows = read_table(table, required or re.findall(r"\w[^{}]*", study.stimulus_column)[:1])
    logged = [row for row in select_run_rows(rows, log.table, file) if passes(row, log.rows)]
    events = sorted(events, key=lambda row: row.number("onset"))
    count, parting = min(len(events), len(logged)), ""
    if log.time_column and count:
        expected = np.diff([row.number("onset") for row in events[:count]])
        found = np.diff([row.number(log.time_column) for row in logged[:count]]) * log.time_unit
        wrong = np.flatnonzero(abs(found - expected) > _LOG_TOLERANCE + 1e-3 * expected)
        if len(wrong):
            i = wrong[0]
            parting = (
                f" {logged[i + 1].where} comes {found[i]:.3f} s after the stimulus before it, "
                f"but {events[i + 1].where} comes {expected[i]:.3f} s after."
            )
    if parting or len(events) != len(logged):
        raise InputError(
            f"{table} has {len(logged)} rows for the {len(events)} stimuli of {source}, and they "
            f"do not pair up in order.{parting} Restore the missing rows, or correct study.log."
        )
    timing = ("onset", "duration")
    return [
        Row(
            event.where,
            event.cells
            | {k: v for k, v in entry.cells.items() if k not in timing and not event[k]},
        )
        for event, entry in zip(events, logged, strict=True)
    ]
