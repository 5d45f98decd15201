"""Reduce a multichannel sound to one channel, if all its channels carry the same signal."""

import numpy as np
from numpy.typing import NDArray

_FRAME_SECONDS = 0.1  # frames overlap by half
_BLOCK_FRAMES = 128  # transformed at a time
_MAX_SILENT_RANGE = 0.02  # a silent channel's peak-to-peak range, relative to the largest
_MAX_SILENT_STD = 0.002  # of full scale, so that quiet speech beside loud triggers is not silent
_MAX_DELAY_SECONDS = 0.002  # natural interaural delays are under 1 ms
_DELAY_OVERSAMPLING = 8
_UNDELAYED_CORRELATION = 0.999  # at zero delay, relative to the best delay's
_MIN_CORRELATION = 0.85
_MIN_FRAME_CORRELATION = 0.7
_NEGLIGIBLE_ENERGY = 0.003  # of a frame's difference, relative to the energy of active frames


class ChannelMismatchError(ValueError):
    """Two channels carry different signals. The message says which, and where."""


def downmix_channels(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    """Return one channel for `samples`, (time, channels), or raise ChannelMismatchError.

    The result is the mean of the channels. If a channel is inverted or delayed, the mean would
    cancel some or all frequencies, so the result is then the loudest channel.
    """
    ranges = np.array([np.ptp(channel) for channel in samples.T])
    stds = np.array([channel.std() for channel in samples.T])
    is_silent = (ranges <= _MAX_SILENT_RANGE * ranges.max()) & (stds <= _MAX_SILENT_STD)
    audible = np.flatnonzero(~is_silent).tolist()
    if len(audible) < 2:
        return samples.mean(1)
    loudest = max(audible, key=lambda index: stds[index])
    is_in_phase = [
        _compare_channels(samples, loudest, index, rate)
        for index in audible
        if not np.array_equal(samples[:, index], samples[:, loudest])
    ]
    return samples.mean(1) if all(is_in_phase) else samples[:, loudest].copy()


def _compare_channels(samples: NDArray, reference: int, other: int, rate: int) -> bool:
    """Return whether two channels are in phase. Raise if gain and delay do not equate them."""
    frame_size = min(round(_FRAME_SECONDS * rate), len(samples))
    last_start = len(samples) - frame_size
    starts = np.append(np.arange(0, last_start, max(1, frame_size // 2)), last_start)
    # The taper keeps a delayed onset at a frame's edge from counting as a difference.
    window = np.sqrt(np.hanning(frame_size + 2)[1:-1]).astype(np.float32)
    blocks = np.split(starts, range(_BLOCK_FRAMES, len(starts), _BLOCK_FRAMES))

    def compute_spectra(block: NDArray) -> NDArray:
        """Return (2, frames, frequencies), without the channels' DC offsets."""
        rows = block[:, None] + np.arange(frame_size)
        frames = np.array([samples[rows, reference], samples[rows, other]])
        return np.fft.rfft((frames - frames.mean(2, keepdims=True)) * window)

    cross_spectrum = np.zeros(frame_size // 2 + 1, complex)
    for first, second in map(compute_spectra, blocks):
        cross_spectrum += np.sum(first * second.conj(), 0)
    delay, polarity = _estimate_delay(cross_spectrum, frame_size, rate)
    alignment = polarity * np.exp(-2j * np.pi * delay * np.fft.rfftfreq(frame_size))
    products = [
        [np.vecdot(first, first), np.vecdot(second, second), np.vecdot(second * alignment, first)]
        for first, second in map(compute_spectra, blocks)
    ]
    mismatch = _find_mismatch(*np.hstack(products).real)
    if mismatch is not None:
        low, high = sorted((reference + 1, other + 1))
        raise ChannelMismatchError(
            f"its channels {low} and {high} carry different signals at "
            f"{starts[mismatch] / rate:g} s, as in dichotic stereo or with a trigger track"
        )
    return delay == 0 and polarity > 0


def _estimate_delay(cross_spectrum: NDArray, frame_size: int, rate: int) -> tuple[float, float]:
    """Return the delay in samples and the sign at the peak of the cross-correlation."""
    correlation = np.fft.irfft(cross_spectrum, frame_size * _DELAY_OVERSAMPLING)
    max_lag = round(min(_MAX_DELAY_SECONDS * rate, frame_size / 4) * _DELAY_OVERSAMPLING)
    lags = np.arange(-max_lag, max_lag + 1)
    lag = lags[np.abs(correlation[lags]).argmax()]
    if abs(correlation[0]) >= _UNDELAYED_CORRELATION * abs(correlation[lag]):
        lag = 0
    return lag / _DELAY_OVERSAMPLING, np.sign(correlation[lag])


def _find_mismatch(first_energy: NDArray, second_energy: NDArray, product: NDArray) -> int | None:
    """Return the index of a frame in which the aligned channels differ, given sums by frame."""
    first_total, second_total = first_energy.sum(), second_energy.sum()
    if not first_total or not second_total:
        return 0
    # Each channel is scaled to unit energy, which removes a difference in gain.
    energy = first_energy / first_total + second_energy / second_total
    difference = energy - 2 * product / np.sqrt(first_total * second_total)
    if difference.sum() > (1 - _MIN_CORRELATION) * energy.sum():
        return int(difference.argmax())
    # In pauses, only the channels' independent noise floors remain.
    active_energy = np.average(energy, weights=energy)
    noise_floor = max(_NEGLIGIBLE_ENERGY * active_energy, 3 * np.quantile(difference, 0.2))
    is_different = difference > np.maximum((1 - _MIN_FRAME_CORRELATION) * energy, noise_floor)
    return int(is_different.argmax()) if is_different.any() else None
