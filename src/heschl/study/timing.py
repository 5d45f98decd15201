"""Measuring when the sound really played, from a channel that recorded it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError, suggest
from heschl.core.tables import read_table
from heschl.dsp.audio_rate import at_rate
from heschl.dsp.resample import resample
from heschl.formats.soundtracks import Clip
from heschl.study.channel_names import channel_key
from heschl.study.recordings import Recording, read_signals
from heschl.study.settings import StudySettings
from heschl.study.signals import Span
from heschl.study.stimuli import Stimuli

_RATE = 200  # Hz, of the envelopes; a parabola through the peak resolves far less than a frame
_WINDOW = 10  # seconds that are compared at a time
_REACH = 2.5  # seconds of delay that are searched, either way
_ALIKE = 0.4  # the least correlation of envelopes at which a window counts
_MIN_USABLE_SECONDS = 3  # of a partly ignored window; a shorter part can match at a wrong lag


@dataclass(frozen=True)
class Timing:
    """What is left after the settings' own delay and drift. Positive means heard later."""

    channel: str
    delay: float  # seconds, at the start of a stimulus
    drift: float  # parts per million; 0 where no stimulus is long enough to show it
    worst: float  # seconds


def audio_channel(recording: Recording, study: StudySettings) -> str | None:
    names = {channel_key(name): name for name in recording.types}
    if study.audio is None or study.audio_channel is None:
        return None
    if study.audio_channel == "auto":
        table = recording.file.sidecar("channels")
        rows = read_table(table, ["name"]) if table else []
        marked = [r["name"] for r in rows if r["type"].casefold() == "audio"]
        found = (names.get(channel_key(name)) for name in [*marked, "audio"])
        return next((name for name in found if name and name not in recording.bads), None)
    if channel_key(study.audio_channel) not in names:
        raise InputError(
            f"study.audio_channel is {study.audio_channel!r}, which {recording.path} lacks. "
            f"{suggest(study.audio_channel, recording.types)}"
        )
    return names[channel_key(study.audio_channel)]


class Stopwatch:
    def __init__(self, stimuli: Stimuli, study: StudySettings) -> None:
        self._stimuli, self._study = stimuli, study
        self._envelopes: Callable[[str, int], NDArray] = lru_cache(maxsize=None)(self._read)

    def measure(
        self,
        recording: Recording,
        channel: str,
        clips: list[Clip],
        ignored_spans: list[Span],
        joins: list[float],
    ) -> Timing | None:
        """Compare `channel` with `clips` outside `ignored_spans`. None if those cover too much.

        The channel's offset may change at each time in `joins`.
        """
        (signal,) = np.nan_to_num(read_signals(recording.open(), [channel], recording.path))
        _remove_offsets(signal, recording.rate, ignored_spans, joins)
        count = int(recording.duration * _RATE)
        is_usable = _compute_usable_mask(ignored_spans, _RATE, count)
        # The channel may hold the waveform, filtered or aliased, or an envelope of it.
        forms = np.column_stack([abs(signal), signal])
        heard = resample(forms, recording.rate, -self._study.audio_channel_lead, _RATE, count)
        expected, since = np.zeros((count, 2)), np.zeros(count)
        for clip in clips:
            first, last = (
                min(count, max(0, int(np.ceil(t * _RATE)))) for t in (clip.onset, clip.offset)
            )
            envelopes, start = self._envelopes(clip.key, round(recording.sfreq)), first / _RATE
            position = clip.skip + start - clip.onset
            expected[first:last] += resample(envelopes, _RATE, position, _RATE, last - first)
            since[first:last] = start - clip.onset + np.arange(last - first) / _RATE

        windows = [
            _best_lag(expected, heard, since, is_usable, first)
            for first in range(0, count, _WINDOW * _RATE)
        ]
        if not any(windows) and expected[~is_usable].any():
            return None
        alike, lags, times = np.array([w for w in windows if w] or [(0, 0, 0)]).T
        if np.mean(alike >= _ALIKE) < 0.75:
            raise InputError(
                f"Channel {channel} of {recording.path} does not resemble its stimuli within "
                f"{_REACH:g} s of their onsets, in {np.sum(alike < _ALIKE)} of {len(alike)} "
                "stretches. Check the events and the audio, or set study.audio_channel to null."
            )
        lags, times = lags[alike >= _ALIKE], times[alike >= _ALIKE]
        # Each event resets the error, so only time within a stimulus shows drift.
        slope = np.polyfit(times, lags, 1)[0] if np.ptp(times) > 2 * _WINDOW else 0.0
        delay, worst = np.median(lags - slope * times), lags[abs(lags).argmax()]
        return Timing(channel, float(delay), float(slope * 1e6), float(worst))

    def _read(self, key: str, rate: int) -> NDArray[np.float32]:
        """(frames, 2): the envelope of all of a sound, and of what a channel at `rate` keeps."""
        sound = self._stimuli.sound(key)
        frames = int(sound.duration * _RATE) + 1
        kept = at_rate(sound.samples, sound.rate, rate)
        pairs = ((sound.samples, sound.rate), (kept, rate))
        envelopes = [
            resample(np.pad(abs(x), 1)[:, None], r, 1 / r, _RATE, frames) for x, r in pairs
        ]
        return np.hstack(envelopes).astype(np.float32)


def _compute_usable_mask(ignored_spans: list[Span], rate: float, count: int) -> NDArray[np.bool_]:
    is_usable = np.ones(count, bool)
    for start, stop in np.clip(np.multiply(ignored_spans, rate), 0, count):
        is_usable[floor(start) : ceil(stop)] = False
    return is_usable


def _remove_offsets(
    signal: NDArray, rate: float, ignored_spans: list[Span], joins: list[float]
) -> None:
    """Subtract each continuous segment's median from `signal`, and zero `ignored_spans`."""
    is_usable = _compute_usable_mask(ignored_spans, rate, len(signal))
    indices = [max(0, round(time * rate)) for time in joins]
    for segment, mask in zip(np.split(signal, indices), np.split(is_usable, indices), strict=True):
        if mask.any():
            segment -= np.median(segment[mask])
    signal[~is_usable] = 0


def _best_lag(
    expected: NDArray, heard: NDArray, since: NDArray, is_usable: NDArray[np.bool_], first: int
) -> tuple[float, float, float] | None:
    """A window's best correlation, its lag, and its time in the stimulus. None for a pause."""
    window, reach = expected[first : first + _WINDOW * _RATE], round(_REACH * _RATE)
    mask = is_usable[first : first + len(window)]
    if np.sum(window[mask, 0] > 0.02 * expected[:, 0].max()) < 0.3 * _RATE:
        return None
    if not mask.all() and mask.sum() < _MIN_USABLE_SECONDS * _RATE:
        return None
    weights = np.square(np.gradient(window[:, 0]))  # the lag is told by where the envelope moves
    weights[~mask] = 0
    # The rows of each lag, continued by the end values.
    around = heard[
        np.clip(np.arange(first - reach, first + len(window) + reach), 0, len(heard) - 1)
    ]
    window = np.where(mask[:, None], window - window[mask].mean(0), 0)
    around, size = around - around.mean(0), len(around)
    spectra = (
        np.fft.rfft(around, axis=0)[:, :, None] * np.fft.rfft(window, size, axis=0).conj()[:, None]
    )
    products = np.fft.irfft(spectra, size, axis=0)[: 2 * reach + 1]
    # For each lag, the sums over the rows that meet a usable row of the window.
    power_spectra = np.fft.rfft([around, around**2], axis=1)
    mask_spectrum = np.fft.rfft(mask, size).conj()[:, None]
    total, squares = np.fft.irfft(power_spectra * mask_spectrum, size, axis=1)[:, : 2 * reach + 1]
    spread = np.maximum(squares - total**2 / mask.sum(), 1e-6 * abs(squares).max(0))
    scale = np.sqrt(spread[:, :, None] * np.square(window).sum(0))
    r = np.divide(products, scale, out=np.zeros_like(products), where=scale > 0).reshape(
        len(scale), -1
    )
    peak, form = np.unravel_index(r[1:-1].argmax(), r[1:-1].shape)
    before, top, after = r[peak : peak + 3, form]
    bend = before - 2 * top + after
    lag = peak + 1 - reach + (np.clip((before - after) / (2 * bend), -1, 1) if bend < 0 else 0)
    return top, lag / _RATE, np.average(since[first : first + len(window)], weights=weights)


def require_aligned(timing: Timing, recording: Recording, study: StudySettings) -> None:
    if abs(timing.worst) > 1 / study.rate:
        listener = recording.file.listener
        delay = (study.of_listener("delay", listener) or 0) + timing.delay
        drift = (study.of_listener("drift", listener) or 0) + timing.drift
        raise InputError(
            f"In {recording.path}, channel {timing.channel} has the sound up to "
            f"{timing.worst * 1000:+.0f} ms from where the events put it, and a sample of "
            f"study.rate is {1000 / study.rate:g} ms. Set study.delay to {delay:.4f} and "
            f"study.drift to {drift:.0f}, or correct the onsets."
        )
