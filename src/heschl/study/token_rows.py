"""Selecting the rows of words and phones in an events table or a transcript."""

from heschl.core.errors import InputError
from heschl.core.missing_cells import (
    AMBIGUOUS_MARKERS,
    MISSING_MARKERS,
    ColumnProfile,
    MissingCell,
    get_row_type,
    has_file_named,
)
from heschl.core.tables import Row
from heschl.phonetics.pauses import PAUSES
from heschl.study.phone_rows import SegmentRow, find_words
from heschl.study.row_filters import passes
from heschl.study.row_merging import LabelledRow, merge_simultaneous_rows
from heschl.study.settings import RowFilter, StudySettings
from heschl.study.subwords import join_subword_labels

# These are words, but some scripts write them for a missing value.
_NULL_WORDS = frozenset({"None", "NULL", "null"})
_SUSPECT_LABELS = AMBIGUOUS_MARKERS | _NULL_WORDS


def select_token_rows(rows: list[Row], study: StudySettings) -> dict[str, list[LabelledRow]]:
    """Return one row for each word and for each phone, by level. Pauses are left out."""
    words = _drop_pauses(_label_rows(rows, study.word_column, study.word_rows, study))
    segments = _label_rows(rows, study.phone_column, study.phone_rows, study)
    if study.missing_labels is None:  # NA is no phone in any alphabet
        segments = [(label, row) for label, row in segments if label != "NA"]
    phones = _drop_pauses(segments)
    if words and segments:
        words = _resolve_phone_rows(rows, words, segments, study)
    if study.missing_labels is None:
        _validate_labels(rows, words, "word", study)
        _validate_labels(rows, phones, "phone", study)
    return {
        "words": merge_simultaneous_rows(join_subword_labels(words), study),
        "phones": merge_simultaneous_rows(phones, study),
    }


def _label_rows(
    rows: list[Row], column: str | None, row_filter: RowFilter, study: StudySettings
) -> list[LabelledRow]:
    if not column:
        return []
    if study.missing_labels is None:
        labels = [row[column] for row in rows]
    else:
        markers = MISSING_MARKERS.union(study.missing_labels)
        cells = (str(row.cells.get(column.casefold(), "")) for row in rows)
        labels = ["" if text in markers else text for text in cells]
    return [
        (label, row)
        for label, row in zip(labels, rows, strict=True)
        if label and (not row_filter or passes(row, row_filter))
    ]


def _drop_pauses(labelled_rows: list[LabelledRow]) -> list[LabelledRow]:
    return [(label, row) for label, row in labelled_rows if label.casefold() not in PAUSES]


def _resolve_phone_rows(
    rows: list[Row], words: list[LabelledRow], segments: list[LabelledRow], study: StudySettings
) -> list[LabelledRow]:
    """Return `words` with one row for each word, if phone rows name the word they belong to."""
    phones_by_row = {id(row): label for label, row in segments}
    if not any(id(row) in phones_by_row for _, row in words):
        return words
    if (study.word_column or "").casefold() == (study.phone_column or "").casefold():
        if not study.word_rows:
            words = [(label, row) for label, row in words if id(row) not in phones_by_row]
        if not words:
            raise InputError(
                f"study.word_column and study.phone_column are both {study.word_column!r}, and "
                f"{segments[0][1].where} matches both. Set study.word_rows and study.phone_rows."
            )
        return words
    selected_ids = {id(row) for _, row in words}
    unfiltered_words = _drop_pauses(_label_rows(rows, study.word_column, {}, study))
    words_by_row = {id(row): label for label, row in unfiltered_words}
    segment_rows = [
        SegmentRow(
            row=row,
            onset=row.number("onset"),
            word=words_by_row.get(id(row), ""),
            phone=phones_by_row.get(id(row), ""),
            is_selected=id(row) in selected_ids,
        )
        for row in rows
        if id(row) in selected_ids or id(row) in phones_by_row
    ]
    return find_words(segment_rows, study)


def _validate_labels(
    rows: list[Row], tokens: list[LabelledRow], kind: str, study: StudySettings
) -> None:
    """Refuse a label that the table does not show to be either a `kind` or a missing value."""
    suspects = [(label, row) for label, row in tokens if label in _SUSPECT_LABELS]
    column = (getattr(study, f"{kind}_column") or "").casefold()
    if not suspects or column == study.stimulus_column.casefold() or getattr(study, f"{kind}_rows"):
        return
    table = [row.cells for row in rows]
    profile = ColumnProfile(table, column, _SUSPECT_LABELS)
    markers_in_use = {
        str(text)
        for cells in table
        for text in cells.values()
        if not text or text in MISSING_MARKERS or type(text) is MissingCell
    }
    for label, row in suspects:
        is_confirmed = kind in get_row_type(row.cells).casefold()
        if is_confirmed or has_file_named(row.cells, label):
            continue
        if label in AMBIGUOUS_MARKERS:
            is_ambiguous = label in markers_in_use or (label == "NA" and not markers_in_use)
        elif profile.is_empty:
            is_ambiguous = label != "null" and len(suspects) > 1
        else:
            is_ambiguous = profile.excludes_row(row.cells)
        if is_ambiguous:
            raise InputError(
                f"{row.where}: {column} is {label!r}, which may be a {kind} or a missing value. "
                f'Set study.missing_labels to ["{label}"] if it is missing, or to [] if it is a '
                f"{kind}."
            )
