"""From a run's events to what was played when, on the audio's clock."""

from dataclasses import replace
from itertools import pairwise
from math import inf

from heschl.core.errors import InputError, Problems
from heschl.core.tables import Row
from heschl.formats.soundtracks import LEAD, TAIL, Clip
from heschl.study.discontinuities import Discontinuity, find_segment
from heschl.study.onsets import get_rounding_unit
from heschl.study.recordings import Recording
from heschl.study.settings import StudySettings
from heschl.study.signals import Span
from heschl.study.stimuli import Stimuli
from heschl.study.tables import Events

_PULSE = 0.02  # seconds; a duration up to this is the trigger's, and says nothing of the sound
_ROUNDING = 0.05  # a duration this close to the file's means all of it
# An event may outlast its audio by the jitter of an offset trigger, and by clock drift.
_EXCESS_SECONDS = 0.1
_EXCESS_FRACTION = 0.002
# It may also be rounded up, but by less than the 8.8% between 44.1 and 48 kHz.
_MAX_ROUND_UP_FRACTION = 0.06
_SAME_ONSET_SECONDS = 0.02
_TOKEN_LEAD = 0.05  # seconds by which a word's onset may precede its sound's, through rounding


def heard_at(row: Row, recording: Recording, delay: float) -> float:
    return row.number("onset") / recording.stretch + delay


def duration_of(row: Row) -> float:
    """0 where the row has none."""
    duration = row.number("duration") if row["duration"] else 0
    if duration < 0:
        raise InputError(f"{row.where}: duration is {duration:g}. Give zero or more seconds.")
    return duration


def list_presentations(
    events: Events,
    recording: Recording,
    delay: float,
    stimuli: Stimuli,
    study: StudySettings,
    discontinuities: list[Discontinuity],
) -> list[tuple[Clip, Row]]:
    """Return the clips by onset, each with its row, and not yet cut at `discontinuities`."""
    problems, found = Problems(), []
    for label, row in events.stimuli:
        with problems:
            key, whole = stimuli.identify(label, row.where)
            skip = row.number(study.offset_column) if study.offset_column else 0.0
            if skip < 0 or skip >= whole > 0:
                raise InputError(
                    f"{row.where}: {study.offset_column} is {skip:g} s, outside {label!r}, "
                    f"which lasts {whole:g} s. Correct it."
                )
            onset = heard_at(row, recording, delay)
            found.append((Clip(key, label, onset, float(duration_of(row)), skip, whole), row))
    problems.refuse()
    found.sort(key=lambda pair: (pair[0].onset, pair[0].label))
    if study.playback == "to_next":
        found = [(_to_next(a, b), row) for (a, row), (b, _) in pairwise(found)] + found[-1:]

    # Where a table gives some sound's length as its duration, that is what the column means.
    trusted = study.offset_column or any(
        abs(clip.duration - clip.whole) <= 1e-3 for clip, _ in found
    )
    result = []
    for clip, row in found:
        with problems:
            if study.playback == "auto":
                _validate_audio_length(clip, row, recording)
            event_time = row.number("onset") / recording.stretch
            segment_stop = find_segment(discontinuities, event_time)[1]
            duration = _length(clip, row, study, bool(trusted), segment_stop - event_time)
            result.append((replace(clip, duration=duration), row))
    problems.refuse()
    return result


def select_recorded(
    presentations: list[tuple[Clip, Row]], recording: Recording, study: StudySettings
) -> list[tuple[Clip, Row]]:
    """Return the presentations that the recording contains, after validating their times."""
    problems, result = Problems(), []
    for clip, row in presentations:
        with problems:
            if _is_recorded(clip, row, recording, study):
                result.append((clip, row))
    for first, second in pairwise(result):
        with problems:
            _validate_distinct_onsets(first, second, study)
    problems.refuse()
    return result


def _validate_distinct_onsets(
    first: tuple[Clip, Row], second: tuple[Clip, Row], study: StudySettings
) -> None:
    (first_clip, first_row), (clip, row) = first, second
    if clip.onset - first_clip.onset > min(_SAME_ONSET_SECONDS, first_clip.duration / 2):
        return
    description = (
        f"{row.where}: {clip.label!r} has the same onset, {row.number('onset'):g} s, as "
        f"{first_clip.label!r} in {first_row.where}"
    )
    if clip.key == first_clip.key:
        raise InputError(
            f"{description}, so one sound starts twice while it is still playing. Remove the "
            "duplicate row, or select the rows that start a stimulus with study.rows."
        )
    if not study.mix_sounds:
        raise InputError(
            f"{description}. Correct the onsets or select one row with study.rows. If both sounds "
            "played at once, set study.mix_sounds to true."
        )


def _validate_audio_length(clip: Clip, row: Row, recording: Recording) -> None:
    """Refuse an event whose duration exceeds its audio by more than rounding explains."""
    audio_duration = clip.whole - clip.skip
    excess = min(clip.duration, clip.duration / recording.stretch) - audio_duration
    if not clip.whole or excess <= _EXCESS_SECONDS:
        return
    unit = get_rounding_unit(clip.duration)
    rounding = max(unit / 2, min(unit, _MAX_ROUND_UP_FRACTION * audio_duration))
    if excess > max(_EXCESS_SECONDS, rounding) + _EXCESS_FRACTION * audio_duration:
        after_offset = f" after the offset of {clip.skip:g} s" if clip.skip else ""
        raise InputError(
            f"{row.where}: duration is {clip.duration:g} s, but {clip.label!r} lasts only "
            f"{audio_duration:g} s{after_offset}. The file may be truncated, be the wrong one, or "
            "have a wrong sampling rate in its header. If it is correct, set study.playback to "
            "whole, or to duration if other events were cut short."
        )


def _to_next(clip: Clip, following: Clip) -> Clip:
    """A piece ends where the next begins, in the file or in the run, whichever comes first."""
    if following.key != clip.key or following.skip <= clip.skip:
        return clip
    gap = min(following.skip - clip.skip, following.onset - clip.onset)
    return replace(clip, duration=round(gap, 6))


def _length(
    clip: Clip, row: Row, study: StudySettings, trusted: bool, recorded_duration: float
) -> float:
    """How long the clip played, given its row's duration and the time to the next discontinuity."""
    if not clip.whole:
        if not clip.duration:
            raise InputError(
                f"{row.where}: {clip.label!r} has no duration. "
                "Without audio (study.audio is null), give its length in seconds there."
            )
        return clip.duration
    rest = clip.whole - clip.skip
    if study.playback in ("duration", "to_next"):
        return min(clip.duration or rest, rest)
    # MNE shortens an annotation that runs into a discontinuity.
    if (
        study.playback == "whole"
        or not _PULSE < clip.duration < min(rest, recorded_duration) - _ROUNDING
    ):
        return rest
    if not trusted:
        raise InputError(
            f"{row.where}: duration is {clip.duration:g} s, but {clip.label!r} lasts {rest:g} s. "
            "Set study.playback to duration if it was cut short, or else to whole."
        )
    return clip.duration


def _is_recorded(clip: Clip, row: Row, recording: Recording, study: StudySettings) -> bool:
    # A recording that was cut to its audio ends a little early once the delay is added.
    slack = 1 / recording.rate + abs(clip.onset - row.number("onset") / recording.stretch)
    slack += abs(recording.stretch - 1) * recording.duration
    if not study.partial and (clip.onset < -slack or clip.offset > recording.duration + slack):
        raise InputError(
            f"{row.where}: {clip.label!r} plays from {clip.onset:g} to {clip.offset:g} s, beyond "
            f"the recording (0 to {recording.duration:g} s). Correct the onset or, if the "
            "recording really holds only part of it, set study.partial to true."
        )
    return clip.offset > 0 and clip.onset < recording.duration


def validate_no_restart(clips: list[Clip], source: str) -> None:
    """Tables often name the playing file on every word's row. That must not start it again."""
    playing: dict[str, Clip] = {}
    for clip in clips:
        earlier = playing.get(clip.key)
        if earlier and clip.onset < earlier.offset - min(0.05, earlier.duration / 2):
            raise InputError(
                f"{source}: {clip.label!r} starts at {clip.onset:g} s while it is still playing "
                f"from {earlier.onset:g} s. Choose the rows that start a stimulus with study.rows."
            )
        playing[clip.key] = clip


def group_clips(
    sorted_clips: list[Clip], discontinuities: list[Discontinuity]
) -> list[tuple[list[Clip], Span]]:
    """Return each soundtrack's clips, and the span in which its words and phones start.

    A discontinuity starts a new soundtrack, as does a pause that is long enough for both margins.
    """
    groups: list[tuple[list[Clip], Span]] = []
    latest_offset = segment_stop = -inf
    for clip in sorted_clips:
        is_new_segment = clip.onset + 1e-9 >= segment_stop
        if is_new_segment or clip.onset - latest_offset >= LEAD + TAIL:
            segment_start, segment_stop = find_segment(discontinuities, clip.onset)
            token_start = max(clip.onset - LEAD, segment_start)
            if is_new_segment and segment_start > -inf:  # earlier words belong to a cut stimulus
                token_start = max(clip.onset - _TOKEN_LEAD, segment_start)
            groups.append(([], (token_start, segment_stop)))
            latest_offset = clip.offset
        groups[-1][0].append(clip)
        latest_offset = max(latest_offset, clip.offset)
    return [
        (group, (token_start, min(segment_stop, max(clip.offset for clip in group) + TAIL)))
        for group, (token_start, segment_stop) in groups
    ]


def compute_overlap(clips: list[Clip]) -> float:
    """Return the total seconds of `clips`, sorted by onset, that play during an earlier one."""
    total, latest_offset = 0.0, -inf
    for clip in clips:
        overlap = min(latest_offset, clip.offset) - clip.onset
        if overlap > _ROUNDING:
            total += overlap
        latest_offset = max(latest_offset, clip.offset)
    return total
