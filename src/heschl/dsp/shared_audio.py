"""Spans of one sound that repeat the audio of another."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

MIN_MATCH_SECONDS = 0.15  # shorter spans of different utterances can agree by chance


class AudioMatch(NamedTuple):
    """The span from `start` to `stop` of a sound lies `shift` later in the sound `source`.

    Times are seconds. The source's span is in no match itself, so all copies name the same source.
    A span includes the silence next to it, which may lie beyond either end of the source.
    """

    start: float
    stop: float
    source: str
    shift: float


# By a sound's key: its matches in order, which do not overlap.
type AudioMatches = Mapping[str, Sequence[AudioMatch]]


def split_by_source(
    matches: AudioMatches, key: str, start: float, stop: float
) -> Iterator[AudioMatch]:
    """Partition a span of the sound `key`. A part that is in no match is its own source."""
    key_matches = matches.get(key, ())
    index = bisect_right(key_matches, start, key=lambda match: match.stop)
    while index < len(key_matches) and (match := key_matches[index]).start < stop:
        if start < match.start:
            yield AudioMatch(start, match.start, key, 0.0)
        yield match._replace(start=max(start, match.start), stop=min(stop, match.stop))
        start, index = match.stop, index + 1
    if start < stop:
        yield AudioMatch(start, stop, key, 0.0)
