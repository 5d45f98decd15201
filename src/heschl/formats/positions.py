"""Which moment of which stimulus each sample of a soundtrack belongs to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from heschl.dsp.shared_audio import AudioMatches, split_by_source
from heschl.formats.soundtracks import SCORED_AFTER, Clip, Soundtrack, first_sample


def split_clip(clip: Clip, matches: AudioMatches | None) -> list[Clip]:
    """Return consecutive clips that play the same audio from its sources. `skip` may be < 0."""
    if not matches or clip.key not in matches:
        return [clip]
    return [
        replace(
            clip,
            key=part.source,
            onset=clip.onset + (part.start - clip.skip),
            duration=part.stop - part.start,
            skip=part.start + part.shift,
        )
        for part in split_by_source(matches, clip.key, clip.skip, clip.skip + clip.duration)
    ]


def audio_positions(
    tracks: Sequence[Soundtrack], rate: float, spacing: int = 0, matches: AudioMatches | None = None
) -> list[NDArray[np.int64]]:
    """Number the scored samples so that those at the same time into the same sound are equal.

    A sample belongs to the latest sound whose scored stretch covers it, and other samples are -1.
    The numbers of different sounds lie more than `spacing` apart. With `matches`, a copy of a sound
    in another file has that sound's numbers.
    """
    clips = [clip for track in tracks for clip in track.clips]
    played_spans = _measure_played_spans(clips)
    source_spans = _measure_played_spans([p for clip in clips for p in split_clip(clip, matches)])
    starts, position_count = {}, 0
    for key, (start, end) in source_spans.items():
        starts[key] = position_count + first_sample(-start, rate)
        position_count = starts[key] + first_sample(end + SCORED_AFTER, rate) + 2 + spacing
    result = []
    for track in tracks:
        positions = np.full(track.length(rate), -1)
        for clip in track.clips:
            end = clip.offset
            # The silence after a sound that was cut short is not the sound's next second.
            if clip.skip + clip.duration > played_spans[clip.key][1] - 1 / rate:
                end += SCORED_AFTER
            parts = split_clip(clip, matches)
            bounds = [first_sample(t, rate) for t in (*(part.onset for part in parts), end)]
            for part, first, stop in zip(parts, bounds, bounds[1:], strict=False):
                # From the nearest sample, since an onset may fall between two.
                origin = starts[part.key] - round((part.onset - part.skip) * rate)
                positions[first:stop] = origin + np.arange(first, stop)
        result.append(positions)
    return result


def _measure_played_spans(clips: list[Clip]) -> dict[str, tuple[float, float]]:
    """Return, by key, the smallest span in seconds that holds 0 and all that the clips play."""
    spans: dict[str, tuple[float, float]] = {}
    for clip in clips:
        start, end = spans.get(clip.key, (0.0, 0.0))
        spans[clip.key] = min(start, clip.skip), max(end, clip.skip + clip.duration)
    return spans
