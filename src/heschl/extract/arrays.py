"""The user's own features: one NumPy array of (time, features) for each stimulus."""

import hashlib
from math import floor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.audio import stem
from heschl.core.console import progress
from heschl.core.errors import InputError, suggest
from heschl.core.files import locate
from heschl.core.params import Params
from heschl.dsp.resample import CROSSINGS, resample
from heschl.extract.settings import ArraySettings
from heschl.formats.features import FeatureSet, write_features
from heschl.formats.soundtracks import Clip, Soundtrack, first_sample, open_soundtracks


def run(params: Params, name: str) -> None:
    settings = params.section(f"arrays.{name}", ArraySettings)
    key = f"arrays.{name}"
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        write_features(paths.features(name), study.digest) as out,
    ):
        if unused(params, settings):
            return
        width = check_all(study.tracks, settings, key, study.has_audio)
        columns = [f"column{i + 1}" for i in range(width)]
        definition = settings.model_dump(exclude={"path"})
        item = FeatureSet(name, columns, settings.rate, settings.start, definition)
        durations = _find_stimulus_durations(study.tracks)
        for i, track in enumerate(progress(study.tracks, f"Placing {name}")):
            out.add(item, i, _place(track, width, durations, settings, key))


def unused(params: Params, settings: ArraySettings) -> bool:
    """The demo's own arrays give no predictor in another study, so study.root alone can change."""
    return not paths.in_demo(params.value("study.root")) and paths.in_demo(settings.path)


def _file(clip: Clip, settings: ArraySettings) -> Path:
    return locate(settings.path, f"{stem(clip.label).removesuffix('.npy')}.npy")


def _read(clip: Clip, settings: ArraySettings, key: str) -> NDArray[np.float64]:
    """Return the clip's features less their value in silence, so that clips can be added."""
    path = _file(clip, settings)
    if not path.is_file():
        hint = suggest(path.name, (p.name for p in path.parent.glob("*.npy")))
        raise InputError(f"{key}.path: stimulus {clip.label!r} needs the file {path}. {hint}")
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path}: {error}. Save plain numbers with numpy.save.") from None
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(
            f"{path} is {values.shape} of {values.dtype}. Save (time, features) numbers."
        )
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise InputError(f"{path} is NaN or infinite in row {row}. Replace that value.")
    values = values.reshape(len(values), -1).astype(np.float64)
    if np.size(settings.silence) not in (1, values.shape[1]):
        raise InputError(
            f"{key}.silence is {settings.silence}, but {path} has {values.shape[1]} features. "
            "Give one value, or one for each."
        )
    values -= settings.silence
    if settings.transform == "onsets":
        return np.maximum(np.diff(values, axis=0, prepend=0), 0)
    return values


def _slack(settings: ArraySettings) -> float:
    """Seconds by which an array's length may differ from its stimulus's."""
    return 0.1 + 2 / settings.rate


def _find_stimulus_durations(tracks: list[Soundtrack]) -> dict[str, float]:
    """Return seconds by label. Without audio, that is the furthest that a stimulus was played."""
    durations: dict[str, float] = {}
    for clip in (clip for track in tracks for clip in track.clips):
        end = clip.whole or clip.skip + clip.duration
        durations[clip.label] = max(end, durations.get(clip.label, 0))
    return durations


def _validate_length(
    clip: Clip, shape: tuple[int, ...], duration: float, settings: ArraySettings, key: str
) -> None:
    """An array ends with its stimulus or, if `start` is a delay, is as long as the stimulus."""
    seconds = shape[0] / settings.rate
    expected_seconds = min(duration - settings.start, duration, key=lambda s: abs(s - seconds))
    if abs(seconds - expected_seconds) <= _slack(settings):
        return
    remainder = ""
    if settings.start:
        remainder = f", or {duration - settings.start:g} s from {key}.start {settings.start:g}"
    implied_rate = shape[0] / (expected_seconds if expected_seconds > 0 else duration)
    raise InputError(
        f"{_file(clip, settings)} has shape {shape}, which is {seconds:g} s at {key}.rate "
        f"{settings.rate:g} Hz, but the stimulus lasts {duration:g} s{remainder}. Give the exact "
        f"rate (this shape implies {implied_rate:.3f} Hz), trim the array, or check that time is "
        "the first axis."
    )


def check_all(tracks: list[Soundtrack], settings: ArraySettings, key: str, audio: bool) -> int:
    """Check every stimulus's array, and return their common width."""
    clips = {clip.label: clip for track in tracks for clip in track.clips}
    durations = _find_stimulus_durations(tracks)
    first, width = next(iter(clips.values())), 0
    seen: dict[bytes, Clip] = {}
    for clip in clips.values():
        values = _read(clip, settings, key)
        _validate_length(clip, values.shape, durations[clip.label], settings, key)
        width = width or values.shape[1]
        if values.shape[1] != width:
            raise InputError(
                f"{_file(clip, settings)} has {values.shape[1]} features and "
                f"{_file(first, settings)} has {width}. Give all the same."
            )
        # Without audio a repeat is known only by its label. Impulses and steps may well be
        # equal for different stimuli, but a detailed signal is not.
        twin = seen.setdefault(hashlib.sha256(values.tobytes()).digest(), clip)
        if not audio and twin is not clip and len(np.unique(values)) > len(values) / 2 > 5:
            raise InputError(
                f"{key}: {twin.label!r} and {clip.label!r} have the same array, so one stimulus "
                "would be both trained and tested on. Give it one name in the events."
            )
    return width


def _place(
    track: Soundtrack, width: int, durations: dict[str, float], settings: ArraySettings, key: str
) -> NDArray:
    """Add each clip's array at its onset, which may fall between two frames.

    Frame k of the result, like that of an array, is at `settings.start` + k / `settings.rate`.
    """
    rate, pad = settings.rate, CROSSINGS  # as far as the resampler reaches
    line = np.zeros((track.length(rate), width))
    label, whole = None, line
    for clip in track.clips:
        if clip.label != label:  # a story that was played in pieces is read once
            label, whole = clip.label, _read(clip, settings, key)
        end = clip.skip + clip.duration
        # Frames outside the stimulus belong to the clip that plays its first or last sample.
        tolerance = 1e-6 if clip.whole else _slack(settings)
        is_cut_short = end < durations[clip.label] - tolerance
        skipped = max(0, first_sample(clip.skip - settings.start, rate)) if clip.skip else 0
        stop = max(0, first_sample(end - settings.start, rate)) if is_cut_short else None
        played = whole[skipped:stop]
        values = np.pad(played, ((pad, pad), (0, 0)))
        origin = clip.onset - clip.skip + (skipped - pad) / rate
        first = max(0, floor(origin * rate))
        count = min(len(values) + 1, len(line) - first)
        line[first : first + count] += resample(values, rate, first / rate - origin, rate, count)
    return line
