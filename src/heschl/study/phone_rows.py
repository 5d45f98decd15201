"""Finding the words in a table whose phone rows each name the word that they belong to."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from heschl.core.errors import InputError
from heschl.core.tables import Row
from heschl.phonetics.pauses import SILENCES
from heschl.phonetics.repetitions import Pronunciation, find_word_starts
from heschl.study.clips import duration_of
from heschl.study.row_merging import LabelledRow, merge_row_groups
from heschl.study.settings import StudySettings
from heschl.study.subwords import WORD_INDEX_COLUMN

_ONSET_TOLERANCE_SECONDS = 0.05  # between a word's own row and its first phone
_MIN_PAUSE_SECONDS = 0.1  # between the end of a phone and the next onset
_MAX_PHONE_SECONDS = 1.0  # assumed for a phone without a duration


@dataclass(frozen=True)
class SegmentRow:
    """A row that has a word, a phone or both."""

    row: Row
    onset: float
    word: str  # "" for none or a pause
    phone: str  # "" for none
    is_selected: bool  # whether it has a word and passes study.word_rows


@dataclass
class _Sequence:
    """Successive phones that name the same word, which may have been said more than once."""

    word: str
    phones: list[SegmentRow] = field(default_factory=list)
    pause_indices: list[int] = field(default_factory=list)  # of the phones after a pause


def find_words(rows: list[SegmentRow], study: StudySettings) -> list[LabelledRow]:
    """Return one row for each word."""
    rows = sorted(rows, key=lambda row: row.onset)
    all_sequences = _group_phones(rows)
    sequences = [sequence for sequence in all_sequences if sequence.word]
    word_rows = [row for row in rows if not row.phone]
    if study.word_rows and _marks_first_phones(all_sequences):
        return [(row.word, row.row) for row in rows if row.is_selected and not _is_silence(row)]
    sequences = [sequence for sequence in sequences if sequence.phones[0].is_selected]
    if _has_word_rows(word_rows, sequences):
        return [(row.word, row.row) for row in word_rows]
    if _marks_first_phones(all_sequences):  # the row's duration is that of the phone
        return [
            (row.word, Row(row.row.where, row.row.cells | {"duration": ""}))
            for row in rows
            if row.is_selected and not _is_silence(row)
        ]

    words = list(_split_sequences(sequences, study))
    row_groups = [[phone.row for phone in phones] for phones in words]
    merged_rows = merge_row_groups(row_groups, study)
    labelled_rows = [
        (phones[0].word, Row(row.where, row.cells | {"duration": _format_duration(phones)}))
        for phones, row in zip(words, merged_rows, strict=True)
    ]
    previous_word = ""
    for row in rows:
        # A row without a phone that repeats the preceding word is the pause after that word.
        if not row.phone and row.word != previous_word:
            labelled_rows.append((row.word, row.row))
        previous_word = row.word
    return labelled_rows


def _is_silence(row: SegmentRow) -> bool:
    return bool(row.phone) and row.phone.casefold() in SILENCES


def _group_phones(rows: list[SegmentRow]) -> list[_Sequence]:
    sequences: list[_Sequence] = []
    follows_pause = False
    for row in rows:
        if not row.phone or _is_silence(row):
            follows_pause = True
            continue
        if not sequences or sequences[-1].word != row.word:
            sequences.append(_Sequence(row.word))
        phones = sequences[-1].phones
        if phones:
            previous = phones[-1]
            if (previous.onset, previous.phone) == (row.onset, row.phone):
                continue
            previous_end = previous.onset + (duration_of(previous.row) or _MAX_PHONE_SECONDS)
            if follows_pause or row.onset - previous_end > _MIN_PAUSE_SECONDS:
                sequences[-1].pause_indices.append(len(phones))
        phones.append(row)
        follows_pause = False
    return sequences


def _marks_first_phones(sequences: list[_Sequence]) -> bool:
    """Return whether only a word's first phone names it, or passes study.word_rows."""
    if any(len({row.is_selected for row in sequence.phones}) > 1 for sequence in sequences):
        return True
    unlabelled_count = sum(len(sequence.phones) for sequence in sequences if not sequence.word)
    repeat_count = sum(len(sequence.phones) - 1 for sequence in sequences if sequence.word)
    return unlabelled_count > repeat_count


def _has_word_rows(word_rows: list[SegmentRow], sequences: list[_Sequence]) -> bool:
    """Return whether most words have rows of their own, which their phone rows only refer to."""
    onsets = [row.onset for row in word_rows]
    match_count = 0
    for sequence in sequences:
        onset = sequence.phones[0].onset
        if index := bisect_right(onsets, onset + _ONSET_TOLERANCE_SECONDS):
            row = word_rows[index - 1]
            if row.word == sequence.word or row.onset > onset - _ONSET_TOLERANCE_SECONDS:
                match_count += 1
    return 2 * match_count >= len(sequences)


def _split_sequences(
    sequences: list[_Sequence], study: StudySettings
) -> Iterator[list[SegmentRow]]:
    """Yield the phones of each occurrence of a word."""
    index_column = _find_index_column(sequences)
    pronunciations: dict[str, Counter[Pronunciation]] = defaultdict(Counter)
    for sequence in sequences:
        for phones in _split_at(sequence.phones, sequence.pause_indices):
            pronunciations[sequence.word.casefold()][_get_labels(phones)] += 1
    for sequence in sequences:
        phones = sequence.phones
        counts = pronunciations[sequence.word.casefold()]
        if index_column:
            pairs = enumerate(pairwise(phone.row[index_column] for phone in phones), 1)
            yield from _split_at(phones, [index for index, (a, b) in pairs if a != b])
        elif all(re.search("_[BIES]$", phone.phone) for phone in phones):
            starts = [i for i, phone in enumerate(phones) if phone.phone.endswith(("_B", "_S"))]
            yield from _split_at(phones, starts)
        else:
            # A pause is inside the word if the word has the same phones elsewhere without one.
            is_attested = _get_labels(phones) in counts
            for part in _split_at(phones, [] if is_attested else sequence.pause_indices):
                yield from _split_at(part, _infer_word_starts(part, counts, study))


def _find_index_column(sequences: list[_Sequence]) -> str | None:
    """Return the column that numbers the occurrences of words, if there is one."""
    phones = [phone for sequence in sequences for phone in sequence.phones]
    word_count = len({sequence.word for sequence in sequences})
    for column in filter(WORD_INDEX_COLUMN.fullmatch, phones[0].row.cells):
        pairs = {(phone.word, phone.row[column]) for phone in phones}
        is_vocabulary_index = len(pairs) == word_count < len(sequences)
        if all(index for _, index in pairs) and not is_vocabulary_index:
            return column
    return None


def _infer_word_starts(
    phones: list[SegmentRow], counts: Counter[Pronunciation], study: StudySettings
) -> list[int]:
    labels = _get_labels(phones)
    starts = find_word_starts(phones[0].word, labels, counts - Counter([labels]))
    if starts is None and study.ambiguous_repeats == "refuse":
        raise InputError(
            f"{phones[0].row.where}: the phones {' '.join(labels)} all name the word "
            f"{phones[0].word!r}, which may have been said once or several times. Number the "
            "words in a column word_index, select their first rows with study.word_rows, or set "
            "study.ambiguous_repeats to merge to count one word."
        )
    return starts or [0]


def _split_at(phones: list[SegmentRow], indices: list[int]) -> list[list[SegmentRow]]:
    bounds = sorted({0, *indices, len(phones)})
    return [phones[start:stop] for start, stop in pairwise(bounds)]


def _get_labels(phones: list[SegmentRow]) -> Pronunciation:
    return tuple(phone.phone for phone in phones)


def _format_duration(phones: list[SegmentRow]) -> str:
    """Return the word's duration cell, which is empty if its last phone has no duration."""
    last_duration = duration_of(phones[-1].row)
    if not last_duration:
        return ""
    return repr(round(phones[-1].onset + last_duration - phones[0].onset, 9))
