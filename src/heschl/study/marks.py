"""Words and phones, from a run's events or its stimuli's transcripts, and their numbers."""

import math
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from heschl.core.audio import stem
from heschl.core.errors import InputError, suggest
from heschl.core.tables import Row, read_table
from heschl.formats.annotations import LEVELS, UNAGGREGATED, UNUSABLE
from heschl.formats.soundtracks import Clip
from heschl.phonetics.features import PhoneTable
from heschl.phonetics.textgrids import ROUNDING_SECONDS
from heschl.study.clips import duration_of, heard_at
from heschl.study.files import study_file
from heschl.study.recordings import Recording
from heschl.study.row_merging import UNAGGREGATED_CELL, drop_duplicate_rows
from heschl.study.settings import StudySettings
from heschl.study.token_rows import select_token_rows
from heschl.study.transcripts import EMPTY_ROW, Token, read_transcript

_EARLY = 0.05  # seconds by which a word's row may precede its sound's, through rounding
_ANCHOR = 0.5  # by which a word's onset may differ from what its offset into the file implies


class Marks:
    def __init__(self, study: StudySettings) -> None:
        self._study = study
        self._transcripts: dict[str, dict[str, list[Token]]] = {}
        self._first: tuple[str, str] | None = None  # a stimulus, and its transcript's levels
        name = study.phone_table
        self.phone_table = PhoneTable(study_file(study, name)) if name else PhoneTable()
        self._words = _read_word_table(study) if study.word_table else {}

    def of_run(
        self, rows: list[Row], played: list[tuple[Clip, Row]], recording: Recording, delay: float
    ) -> dict[str, list[Token]]:
        """Each level's tokens by onset. A transcript that has a level replaces the events' own."""
        result = {}
        event_rows = None
        for level in LEVELS:
            tokens = [token for clip, _ in played for token in self._transcribed(clip, level)]
            if not tokens:
                event_rows = event_rows or select_token_rows(rows, self._study)
                tokens = self._listed(event_rows[level], played, recording, delay)
            unique = {(round(token.onset, 6), token.label): token for token in tokens}
            result[level] = [unique[key] for key in sorted(unique)]
        return result

    def values(self, level: str, tokens: list[Token]) -> dict[str, NDArray]:
        """The columns that hold numbers. A token's own row comes before a table of labels."""
        labels = [token.label for token in tokens]
        columns: dict[str, NDArray] = {}
        sources = [[token.row for token in tokens]]
        if level == "phones":
            known, names = self.phone_table.look_up(labels), self.phone_table.features
            table = np.array([known.get(label, [np.nan] * len(names)) for label in labels])
            columns = dict(zip(names, table.T, strict=False))
        elif self._words:
            rows = [self._words.get(w) or self._words.get(_folded(w), EMPTY_ROW) for w in labels]
            sources.insert(0, rows)
        for rows in sources:
            for name in dict.fromkeys(name for row in rows for name in row.cells if name):
                cells = [row[name] for row in rows]
                numbers = {cell: _parse_value(cell) for cell in set(cells)}
                has_numbers = any(map(math.isfinite, numbers.values()))
                if has_numbers or UNAGGREGATED_CELL in numbers or any("," in c for c in numbers):
                    own = np.array([numbers[cell] for cell in cells])
                    columns[name] = np.where(np.isnan(own), columns.get(name, np.nan), own)
        return columns

    def _listed(
        self,
        listed: list[tuple[str, Row]],
        played: list[tuple[Clip, Row]],
        recording: Recording,
        delay: float,
    ) -> list[Token]:
        own = {id(row): clip for clip, row in played}
        onsets, column = [clip.onset for clip, _ in played], self._study.offset_column
        tokens = []
        for label, row in listed:
            onset, duration = heard_at(row, recording, delay), duration_of(row)
            if id(row) in own:
                duration = duration or own[id(row)].duration
            elif column and row[column] and played:
                # The time in the file is exact, where the onset has been rounded or has drifted.
                clip = played[max(0, bisect_right(onsets, onset + _EARLY) - 1)][0]
                implied = clip.onset + row.number(column) - clip.skip
                onset = implied if abs(implied - onset) < _ANCHOR else onset
            tokens.append(Token(label, onset, duration, row))
        return tokens

    def _transcribed(self, clip: Clip, level: str) -> list[Token]:
        if self._study.transcripts is None:
            return []
        if clip.label not in self._transcripts:
            found = self._read(clip, self._study.transcripts)
            self._require_same_levels(clip.label, found)
            self._transcripts[clip.label] = found
        tokens = self._transcripts[clip.label][level]
        # A token that starts with the file may have been rounded to a negative time.
        ends = (clip.skip or -ROUNDING_SECONDS, clip.skip + clip.duration)
        first, last = (bisect_left(tokens, end - 1e-6, key=lambda t: t.onset) for end in ends)
        return [replace(t, onset=clip.onset + t.onset - clip.skip) for t in tokens[first:last]]

    def _require_same_levels(self, label: str, found: dict[str, list[Token]]) -> None:
        """A misnamed tier would leave one stimulus without phones. Noise may have neither."""
        levels = " and ".join(level for level in LEVELS if found[level])
        if levels:
            self._first = other, expected = self._first or (label, levels)
            if levels != expected:
                raise InputError(
                    f"study.transcripts: that of {label!r} has {levels}, but that of {other!r} "
                    f"has {expected}. Give both the same tiers or columns."
                )

    def _read(self, clip: Clip, pattern: str) -> dict[str, list[Token]]:
        study = self._study
        if "{}" not in pattern and self._transcripts:
            raise InputError(
                f"study.transcripts is {pattern!r}, a single file, but the study has the stimuli "
                f"{next(iter(self._transcripts))!r} and {clip.label!r}. Put {{}} where the "
                "stimulus's name goes, as in stimuli/{}.TextGrid."
            )
        path = study_file(study, pattern.replace("{}", stem(clip.label)))
        if not path.is_file():
            hint = suggest(path.name, (other.name for other in path.parent.glob(f"*{path.suffix}")))
            raise InputError(f"study.transcripts: {clip.label!r} needs the file {path}. {hint}")
        if study.audio is None:  # `whole` is then only the length of a cut event
            clip = replace(clip, whole=0)
        return read_transcript(path, clip, study)


def _read_word_table(study: StudySettings) -> dict[str, Row]:
    """Return each word's row, under its exact spelling and under its folded one."""
    rows_by_word: dict[str, Row] = {}
    rows = read_table(study_file(study, study.word_table or ""), ["word"])
    for row in drop_duplicate_rows([row for row in rows if row["word"]]):
        if rows_by_word.setdefault(row["word"], row) is not row:
            raise InputError(f"{row.where}: {row['word']!r} has two rows. Remove one.")
    return {_folded(word): row for word, row in rows_by_word.items()} | rows_by_word


def _folded(word: str) -> str:
    """The same in any letter case, encoding of accents and kind of apostrophe."""
    return unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")


def _parse_value(cell: str) -> float:
    if cell == UNAGGREGATED_CELL:
        return UNAGGREGATED
    if cell.casefold() in ("", "na"):
        return math.nan
    try:
        value = float(cell)
    except ValueError:
        return UNUSABLE
    return UNUSABLE if math.isinf(value) else value
