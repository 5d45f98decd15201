"""Merging the rows of one word or phone, such as a row for each of a language model's tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from statistics import fmean

from heschl.core.missing_cells import is_number
from heschl.core.tables import Row
from heschl.study.settings import StudySettings

type LabelledRow = tuple[str, Row]

# The merged cell of a column whose rows differ and that has no aggregate.
UNAGGREGATED_CELL = "<unaggregated>"
_AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "sum": math.fsum,
    "product": math.prod,
    "mean": fmean,
    "first": itemgetter(0),
    "last": itemgetter(-1),
}
# Log probabilities of tokens add, unless they have been rescaled.
_ADDITIVE_COLUMN = re.compile(r"surprisal|log_?prob")
_RESCALED_COLUMN = re.compile(r"mean|avg|max|min|norm|scale|std|cent|resid|log_?surp|(\b|_)z")


def merge_simultaneous_rows(
    labelled_rows: list[LabelledRow], study: StudySettings
) -> list[LabelledRow]:
    """Return one row for each label and onset."""
    groups: dict[tuple[str, float], list[Row]] = defaultdict(list)
    for label, row in labelled_rows:
        groups[label, round(row.number("onset"), 6)].append(row)
    if len(groups) == len(labelled_rows):
        return labelled_rows
    row_groups = [drop_duplicate_rows(rows) for rows in groups.values()]
    additive_columns = [
        column
        for column in {column for rows in row_groups for row in rows for column in row.cells}
        if _ADDITIVE_COLUMN.search(column) and not _RESCALED_COLUMN.search(column)
    ]
    merged_rows = merge_row_groups(row_groups, study, additive_columns)
    return [(label, row) for (label, _), row in zip(groups, merged_rows, strict=True)]


def drop_duplicate_rows(rows: list[Row]) -> list[Row]:
    """Keep the first of equal rows. An unnamed column is the row index of pandas or R."""
    rows_by_content: dict[frozenset[tuple[str, str]], Row] = {}
    for row in rows:
        content = frozenset((name, row[name]) for name in row.cells if name and row[name])
        rows_by_content.setdefault(content, row)
    return list(rows_by_content.values())


def merge_row_groups(
    row_groups: list[list[Row]], study: StudySettings, additive_columns: Sequence[str] = ()
) -> list[Row]:
    """Return one row for each group, with the first row's onset and the last duration.

    A column that varies within no group holds a value of the whole word, which is kept once.
    A column that varies within any group is aggregated in all groups: as study.token_aggregates
    says, or else by its sum if it is in `additive_columns`.
    """
    aggregates = dict.fromkeys(additive_columns, "sum")
    aggregates |= {column.casefold(): name for column, name in study.token_aggregates.items()}
    if study.offset_column:
        aggregates[study.offset_column.casefold()] = "first"
    varying_columns = _find_varying_columns(row_groups)
    merged_rows = []
    for rows in row_groups:
        if len(rows) == 1:
            merged_rows.append(rows[0])
            continue
        cells = {}
        for column in dict.fromkeys(column for row in rows for column in row.cells):
            texts = [row[column] for row in rows]
            if column == "duration":
                cells[column] = next(filter(None, reversed(texts)), "")
            elif column in varying_columns:
                cells[column] = _aggregate_cells(texts, aggregates.get(column))
            else:
                cells[column] = next(filter(None, texts), "")
        merged_rows.append(Row(rows[0].where, cells | {"onset": rows[0]["onset"]}))
    return merged_rows


def _find_varying_columns(row_groups: list[list[Row]]) -> set[str]:
    columns: set[str] = set()
    for rows in row_groups:
        if len(rows) > 1:
            for column in {column for row in rows for column in row.cells} - columns:
                texts = {row[column] for row in rows} - {""}
                if len({float(text) if is_number(text) else text for text in texts}) > 1:
                    columns.add(column)
    return columns


def _aggregate_cells(texts: list[str], aggregate: str | None) -> str:
    """Return the merged cell. It is missing if the aggregate needs a missing cell."""
    for text in filter(None, texts):
        if not is_number(text) or math.isinf(float(text)):
            return text
    if aggregate is None:
        return UNAGGREGATED_CELL if any(texts) else ""
    value = _AGGREGATES[aggregate]([float(text or "nan") for text in texts])
    return "" if math.isnan(value) else repr(value)
