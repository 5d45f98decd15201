"""Words and phones in Praat's TextGrid files."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

from heschl.core.errors import InputError
from heschl.phonetics.pauses import PAUSES
from heschl.phonetics.textgrid_parser import Interval, Tier, read_tiers

type TierSelector = str | int | Sequence[str | int] | None

ROUNDING_SECONDS = 0.0101  # times that are rounded to two decimals differ by up to 10 ms
_OVERRUN_SECONDS = 0.05  # by which an aligner's last frame may outlast the audio
_SPEAKER_TIER = re.compile(r"(?P<speaker>.+) - (?P<level>(?:word|phone)\w*)", re.IGNORECASE)


class TextGrid:
    def __init__(self, path: Path, duration: float) -> None:
        """`duration` is that of the audio, or 0 if it is unknown."""
        self._path = path
        self._duration = duration
        self._tiers = read_tiers(path)

    def marks(self, kind: str, tier: TierSelector = None, needed: bool = False) -> list[Interval]:
        """Return the intervals of `list_tiers`, merged and sorted by start."""
        tiers = self.list_tiers(kind, tier, needed)
        intervals = [interval for selected in tiers for interval in selected.intervals]
        return sorted(intervals, key=lambda interval: interval.start)

    def list_tiers(
        self, kind: str, selector: TierSelector = None, is_required: bool = False
    ) -> list[Tier]:
        """Return the tiers of `kind` ("word" or "phone"), one for each speaker, without pauses.

        `selector` holds tier names or numbers from 1. With None, the tiers are those with `kind`
        in their name.
        """
        keys = [selector] if isinstance(selector, str | int | None) else selector
        tiers = [
            Tier(tier.name, self._clean_intervals(tier))
            for key in keys
            for tier in self._find_tiers(kind, key, is_required)
        ]
        for tier, other_tier in permutations(tiers, 2):
            if _is_duplicate(tier.intervals, other_tier.intervals):
                raise InputError(
                    f"{self._path}: the tiers {tier.name!r} and {other_tier.name!r} have the same "
                    f"{kind}s at the same times, so they are not two speakers. Remove one or, in "
                    f"a study, name one in study.{kind}_tier."
                )
        return tiers

    def _find_tiers(self, kind: str, key: str | int | None, is_required: bool) -> list[Tier]:
        if isinstance(key, int):
            tiers = self._tiers[key - 1 : key]
        elif key is None:
            tiers = [tier for tier in self._tiers if kind in _get_level(tier)]
        else:
            tiers = [tier for tier in self._tiers if tier.name.casefold() == key.casefold()]
            tiers = tiers or [tier for tier in self._tiers if _get_level(tier) == key.casefold()]
        speaker_count = len({get_speaker(tier) for tier in tiers} - {""})
        is_ambiguous = len(tiers) > max(1, speaker_count)
        if is_ambiguous or (not tiers and (is_required or key is not None)):
            names = ", ".join(tier.name for tier in self._tiers)
            remedy = f"with {kind!r} in its name" if key is None else f"that {key!r} stands for"
            raise InputError(
                f"{self._path} has the tiers {names}. Give it one tier {remedy}, or one "
                f"'<speaker> - {kind}s' for each speaker. In a study, study.{kind}_tier takes a "
                "tier's name or number, or a list of them."
            )
        return tiers

    def _clean_intervals(self, tier: Tier) -> list[Interval]:
        """Return the intervals that are not pauses, sorted and without rounding overlaps."""
        intervals: list[Interval] = []
        for label, start, end in sorted(tier.intervals, key=lambda interval: interval[1:]):
            if label.casefold() in PAUSES:
                continue
            location = f"{self._path}: {label!r}"
            if end < start - ROUNDING_SECONDS:
                raise InputError(
                    f"{location} ends at {end:g} s, before its start at {start:g} s. Correct it."
                )
            if self._duration and end > self._duration + _OVERRUN_SECONDS:
                raise InputError(
                    f"{location} ends at {end:g} s, but its audio lasts {self._duration:g} s. "
                    "Check that they belong together, and that times are in seconds."
                )
            if intervals and (previous := intervals[-1]).end > start:
                if previous.end - start > ROUNDING_SECONDS:
                    raise InputError(
                        f"{location} starts at {start:g} s and overlaps {previous.label!r}, which "
                        f"ends at {previous.end:g} s, in tier {tier.name!r}. Correct the times, "
                        "or give each speaker a tier."
                    )
                intervals[-1] = previous._replace(end=start)
            intervals.append(Interval(label, start, max(start, end)))
        return intervals


def get_speaker(tier: Tier) -> str:
    """Return the speaker of a tier called "<speaker> - words", or "" for another name."""
    match = _SPEAKER_TIER.fullmatch(tier.name)
    return match["speaker"] if match else ""


def _get_level(tier: Tier) -> str:
    """Return the tier's name without its speaker, who may be called "Wordsworth"."""
    match = _SPEAKER_TIER.fullmatch(tier.name)
    return (match["level"] if match else tier.name).casefold()


def _is_duplicate(intervals: list[Interval], other_intervals: list[Interval]) -> bool:
    """Return whether most of both lists are the same labels at overlapping times."""
    starts = [interval.start for interval in other_intervals]
    match_count = 0
    for label, start, end in intervals:
        midpoint = (start + end) / 2
        if index := bisect_right(starts, midpoint):
            other = other_intervals[index - 1]
            if midpoint <= other.end and other.label.casefold() == label.casefold():
                match_count += 1
    return 2 * match_count > max(len(intervals), len(other_intervals))
