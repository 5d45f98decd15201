"""Missing-value markers in table cells, as BIDS, R, pandas and spreadsheets write them."""

import re
from collections.abc import Collection, Sequence

type Cells = dict[str, str]

MISSING_MARKERS = frozenset({"n/a", "N/A", "n/A", "N/a", "NaN", "#N/A", "#NA", "<NA>"})
# R and Python write these for a missing value, but they are also words, for example in pinyin.
AMBIGUOUS_MARKERS = frozenset({"NA", "nan"})
_EMPTY_CELLS = MISSING_MARKERS | AMBIGUOUS_MARKERS | {""}
_TYPE_COLUMNS = ("trial_type", "kind", "type", "event_type")


class MissingCell(str):
    """An ambiguous marker that its table shows to be missing. It keeps its text for messages."""

    __slots__ = ()


class ColumnProfile:
    """The rows whose cell in `column` is neither missing nor one of `markers`."""

    def __init__(self, rows: Sequence[Cells], column: str, markers: Collection[str]) -> None:
        self._column = column
        labelled_rows = [
            row
            for row in rows
            if row.get(column, "") not in _EMPTY_CELLS and row[column] not in markers
        ]
        labels = [row[column] for row in labelled_rows]
        self.is_empty = not labels
        self.is_numeric = bool(labels) and all(map(is_number, labels))
        self.is_upper_case = 2 * sum(label.isupper() for label in labels) > len(labels)
        self._filled_columns = {name for row in labelled_rows for name in _list_filled(row)}
        self._row_types = {get_row_type(row) for row in labelled_rows}
        # A type that differs from row to row is an identifier, and does not classify rows.
        self._has_row_classes = len(self._row_types) <= max(1, len(labels) // 2)

    def excludes_row(self, row: Cells) -> bool:
        """Return whether `row` has a type, or fills a column, that no profiled row does."""
        row_type = get_row_type(row)
        is_new_type = row_type not in self._row_types and row_type != row[self._column]
        if self._has_row_classes and is_new_type:
            return True
        return not set(_list_filled(row)) - {self._column} <= self._filled_columns


def mark_missing_cells(rows: Sequence[Cells]) -> None:
    """Replace each ambiguous marker that is not a label with a `MissingCell`, in place."""
    profiles: dict[str, ColumnProfile] = {}
    for row in rows:
        if AMBIGUOUS_MARKERS.isdisjoint(row.values()):
            continue
        for column, text in row.items():
            if text not in AMBIGUOUS_MARKERS:
                continue
            if column not in profiles:
                profiles[column] = ColumnProfile(rows, column, AMBIGUOUS_MARKERS)
            if _is_missing(row, column, profiles[column], len(rows)):
                row[column] = MissingCell(text)


def _is_missing(row: Cells, column: str, profile: ColumnProfile, row_count: int) -> bool:
    if profile.is_numeric:
        return True
    if has_file_named(row, row[column]):
        return False
    if row[column] == "NA" and not profile.is_upper_case:
        return True
    if profile.is_empty:
        return row_count > 1
    return profile.excludes_row(row)


def has_file_named(row: Cells, label: str) -> bool:
    """Return whether a cell of `row` is a path with the stem `label`, such as audio/NA.wav."""
    return any(
        label in text and text != label and re.split(r"[/\\]", text)[-1].split(".")[0] == label
        for text in row.values()
    )


def get_row_type(row: Cells) -> str:
    """Return the cell that classifies an event, or "" if the table has no such column."""
    return next((row[column] for column in _TYPE_COLUMNS if column in row), "")


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _list_filled(row: Cells) -> list[str]:
    return [column for column, text in row.items() if text not in _EMPTY_CELLS]
