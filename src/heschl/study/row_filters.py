"""Selecting a table's rows by the values of their cells."""

import re

from heschl.core.tables import Row
from heschl.study.files import RunFile
from heschl.study.settings import RowFilter

_ENTITY_COLUMNS = {
    "listener": ("listener", "subject", "participant_id", "participant"),
    "session": ("session",),
    "task": ("task",),
    "run": ("run",),
}


def passes(row: Row, row_filter: RowFilter) -> bool:
    return all(
        any(_is_same_value(row[column], v) for v in values) for column, values in row_filter.items()
    )


def _is_same_value(cell: str, value: str) -> bool:
    """Spreadsheets turn 01 into 1, and pandas turns 162 into 162.0."""
    if re.fullmatch(r"\d+(\.0*)?", cell) and re.fullmatch(r"\d+(\.0*)?", value):
        return int(cell.split(".")[0]) == int(value.split(".")[0])
    return cell.casefold() == value.casefold()


def select_run_rows(rows: list[Row], pattern: str, file: RunFile) -> list[Row]:
    """Of a table for several runs, the rows of this one. An empty cell applies to all."""
    for entity, columns in _ENTITY_COLUMNS.items():
        value = file.entities[entity]
        for column in columns if value and f"{{{entity}}}" not in pattern else ():
            cells = {row[column]: re.sub("^(sub|ses|task|run)-", "", row[column]) for row in rows}
            exact = value in cells.values()  # 1 stands for 01 unless the table has both
            own = {
                c
                for c, text in cells.items()
                if text == value or (not exact and _is_same_value(text, value))
            }
            rows = [row for row in rows if row[column] in own or not row[column]]
    return rows
