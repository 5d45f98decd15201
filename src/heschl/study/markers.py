"""The names under which formats and tools mark artefacts and discontinuities."""

import re
from functools import lru_cache

from heschl.core.tables import Row

EDF_GAP = "EDF+D gap"
CTF_GAP = "CTF trial gap"
# The columns in which converters put an event's name.
NAME_COLUMNS = ("trial_type", "type", "event_type", "value")
_TYPE_COLUMNS = (*NAME_COLUMNS[:-1], "kind")

# No stimulus or word has one of these names.
_RESERVED_NAME = re.compile(
    r"EDGE[_ /].*|(?i:(bad|edge)[_ ]boundary"  # MNE, also for Nihon Kohden's blocks
    r"|new segment(/.*)?"  # BrainVision
    r"|bad_disconnection|bad_impedance|amplifier (dis|re)connected"  # ANT Neuro
    rf"|{re.escape(EDF_GAP)}|{CTF_GAP})"
)
_NUMERIC_BOUNDARY = re.compile(r"-99(\.0*)?")  # EEGLAB, in datasets with numeric event types
# `boundary` is EEGLAB's and `epoc` is EGI's.
_AMBIGUOUS_NAME = re.compile(rf"EDGE|epoc|(?i:boundary)|{_NUMERIC_BOUNDARY.pattern}")
# With a duration these are ordinary spans. MNE fills an acquisition skip with zeros, for
# example, so that the samples after it keep their times.
_INSTANTANEOUS_NAME = re.compile(r"edge([_ /].*)?|bad_acq_skip", re.IGNORECASE)
_MAX_INSTANT_SECONDS = 1e-6
_GENERIC_TYPES = ("", "status", "trigger", "stimulus")
_TOKEN_TYPE = re.compile(r"word|phon|syllable|token", re.IGNORECASE)


def normalise_marker_name(name: str) -> str:
    """Remove padding, and the type that MNE gives an annotation in a BrainVision file."""
    return name.strip("\0 ").removeprefix("Comment/")


def is_bad(name: str) -> bool:
    """Whether `name` marks a span that is not filtered across, by MNE's convention.

    BrainVision's DC correction is a step in the signal, without loss of time.
    """
    return name.casefold().startswith(("bad", "edge", "dc correction", "comment/bad_"))


def is_reserved_name(name: str) -> bool:
    """Whether `name` marks a discontinuity whatever else its row contains."""
    return _RESERVED_NAME.fullmatch(normalise_marker_name(name)) is not None


@lru_cache(maxsize=2**14)
def is_discontinuity_name(name: str, duration: float = 0) -> bool:
    """Whether an event of this `name` and `duration` marks a discontinuity, unless it is a word."""
    name = normalise_marker_name(name)
    if is_reserved_name(name) or _AMBIGUOUS_NAME.fullmatch(name):
        return True
    return duration <= _MAX_INSTANT_SECONDS and _INSTANTANEOUS_NAME.fullmatch(name) is not None


def is_ignored(name: str, ignored_markers: list[str]) -> bool:
    """Whether `ignored_markers` lists `name`, with or without its BrainVision type or text."""
    name = normalise_marker_name(name).casefold()
    return any(marker.casefold() in (name, name.partition("/")[0]) for marker in ignored_markers)


def get_span_duration(row: Row, name: str) -> float:
    """Return the seconds of the file that the marker `name` in `row` covers.

    The duration of EEGLAB's `boundary` is that of the removed data, and covers nothing.
    """
    return max(row.number("duration"), 0) if is_bad(name) and row["duration"] else 0


def find_marker_column(row: Row) -> str | None:
    """Return the column of `row` that has the name of a discontinuity, if any."""
    for column in NAME_COLUMNS:
        name = row.cells.get(column)
        if not name or not is_discontinuity_name(name):
            continue
        duration = get_span_duration(row, name)
        if is_discontinuity_name(name, duration) and not _is_attribute(row, column):
            return column
    return None


def _is_attribute(row: Row, column: str) -> bool:
    """Whether the cell in `column` only describes an event that another column names."""
    if column == "trial_type" or is_reserved_name(row[column]):
        return False
    if not _AMBIGUOUS_NAME.fullmatch(normalise_marker_name(row[column])):  # such as a rising `edge`
        return True
    if _NUMERIC_BOUNDARY.fullmatch(row[column]):  # also a common code for a missing value
        types = [row[other] for other in _TYPE_COLUMNS if other != column]
        return any(event_type.casefold() not in _GENERIC_TYPES for event_type in types)
    return has_token_type(row)


def has_token_type(row: Row) -> bool:
    """Whether a column that classifies events calls `row` a word, phone, syllable or token."""
    return any(_TOKEN_TYPE.search(row[column]) for column in _TYPE_COLUMNS)
