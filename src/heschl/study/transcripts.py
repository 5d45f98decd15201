"""Reading one stimulus's transcript: a TextGrid, or a table of words and phones."""

from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from statistics import median

from heschl.core.errors import InputError
from heschl.core.tables import Row, read_table
from heschl.formats.soundtracks import Clip
from heschl.phonetics.textgrids import ROUNDING_SECONDS, TextGrid
from heschl.study.clips import duration_of
from heschl.study.settings import StudySettings
from heschl.study.token_rows import select_token_rows

EMPTY_ROW = Row("", {})
_OVERRUN_SECONDS = 0.5  # by which a recogniser's last word may outlast the audio
# A typical duration or interval above this is not in seconds. It applies without audio.
_MAX_TOKEN_SECONDS = 20
_SECONDS_BY_UNIT = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3}


def _list_spellings(*stems: str) -> dict[str, float]:
    """Return column names such as start, start_time and "start (ms)", with their seconds a unit."""
    names = [stem + suffix for suffix in ("", "_time", "time", " time", ".time") for stem in stems]
    scales: dict[str, float] = dict.fromkeys(names, 1)
    for name, template, unit in product(names, ("_{}", ".{}", " ({})", "({})"), _SECONDS_BY_UNIT):
        scales[name + template.format(unit)] = _SECONDS_BY_UNIT[unit]
    return scales


_ONSET_COLUMNS = _list_spellings("onset", "start", "begin", "xmin", "tmin")
_END_COLUMNS = _list_spellings("end", "stop", "xmax", "tmax", "offset")
_DURATION_COLUMNS = _list_spellings("duration", "dur")


@dataclass(frozen=True)
class Token:
    label: str
    onset: float
    duration: float
    row: Row


def read_transcript(path: Path, clip: Clip, study: StudySettings) -> dict[str, list[Token]]:
    """Return each level's tokens by onset, in seconds from the start of the sound file."""
    if path.suffix.casefold() == ".textgrid":
        grid = TextGrid(path, clip.whole)
        phones = grid.marks("phone", study.phone_tier)
        words = grid.marks("word", study.word_tier, not phones)
        return {
            level: [Token(label, start, end - start, EMPTY_ROW) for label, start, end in intervals]
            for level, intervals in (("words", words), ("phones", phones))
        }
    rows = _normalise_times(read_table(path, [tuple(_ONSET_COLUMNS)]), study)
    tokens_by_level = {}
    for level, labelled_rows in select_token_rows(rows, study).items():
        tokens = [
            Token(label, row.number("onset"), duration_of(row), row) for label, row in labelled_rows
        ]
        tokens_by_level[level] = sorted(tokens, key=lambda token: token.onset)
        _validate_times(tokens_by_level[level], clip)
    if not any(tokens_by_level.values()):
        raise InputError(
            f"{path} has nothing in the columns {study.word_column!r} and {study.phone_column!r}. "
            "Set study.word_column or study.phone_column."
        )
    return tokens_by_level


def _normalise_times(rows: list[Row], study: StudySettings) -> list[Row]:
    """Return `rows` with the columns onset and duration in seconds."""
    header = {name for row in rows for name in row.cells}
    start_columns = [name for name in _ONSET_COLUMNS if name in header]
    if not start_columns:  # no rows
        return rows
    onset_column = start_columns[0]
    duration_column = next((name for name in _DURATION_COLUMNS if name in header), None)
    # study.offset_column is a position in the sound file, also if it is called offset.
    end_names = header - {(study.offset_column or "").casefold()}
    end_column = next((name for name in _END_COLUMNS if name in end_names), None)
    # Beside `onset`, `start` and `end` may be on another clock, so they are subtracted as a pair.
    start_column = onset_column if end_column == "offset" else start_columns[-1]
    label_columns = [column for column in (study.word_column, study.phone_column) if column]

    normalised_rows = []
    for row in rows:
        if not row[onset_column] and not any(row[column] for column in label_columns):
            continue
        cells = {"onset": repr(row.number(onset_column) * _ONSET_COLUMNS[onset_column])}
        if duration_column and row[duration_column]:
            duration = row.number(duration_column) * _DURATION_COLUMNS[duration_column]
            cells["duration"] = repr(duration)
        elif end_column and row[end_column]:
            cells["duration"] = repr(_subtract_times(row, start_column, end_column))
        normalised_rows.append(Row(row.where, row.cells | cells))
    return normalised_rows


def _subtract_times(row: Row, start_column: str, end_column: str) -> float:
    start = row.number(start_column) * _ONSET_COLUMNS[start_column]
    end = row.number(end_column) * _END_COLUMNS[end_column]
    if end < start - ROUNDING_SECONDS:
        raise InputError(
            f"{row.where}: {end_column} is {row[end_column]}, before {start_column} "
            f"{row[start_column]}. Correct it, or rename the column if it is not the end time."
        )
    return max(0.0, round(end - start, 9))


def _validate_times(tokens: list[Token], clip: Clip) -> None:
    remedy = (
        "Give seconds from the start of its file, or append _ms to the names of columns that are "
        "in milliseconds."
    )
    if clip.whole:
        for token in reversed(tokens):
            end = token.onset + token.duration
            if token.onset > clip.whole or end > clip.whole + _OVERRUN_SECONDS:
                raise InputError(
                    f"{token.row.where}: onset is {token.onset:g} and the end is {end:g}, but "
                    f"{clip.label!r} lasts {clip.whole:g} s. {remedy}"
                )
    elif tokens:
        intervals = [second.onset - first.onset for first, second in pairwise(tokens)]
        length = max(median(token.duration for token in tokens), median(intervals or [0]))
        if length > _MAX_TOKEN_SECONDS:
            raise InputError(
                f"{tokens[-1].row.where}: onset is {tokens[-1].onset:g}, and the typical duration "
                f"or interval in the transcript of {clip.label!r} is {length:g} s. {remedy}"
            )
