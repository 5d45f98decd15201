"""The offset and linear drift of each valid segment of a run, which are removed before filtering.

With short stimuli, a segment's mean is partly the response to its stimulus, as a firing rate is.
The trend is then fitted to the silence around the stimuli, which leaves that response intact.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from heschl.study.activity import Activity
from heschl.study.blocks import SampleRange

MIN_SILENCE_RATIO = 1 / 6  # of silent to scored duration, for silence to give the offset
_MIN_SPREAD_RATIO = 0.5  # of the SDs of silent and scored times, for silence to give the slope
_MIN_CONSTANT_FRACTION = 0.1  # of a channel's windows; a channel that drifts is never constant


@dataclass(frozen=True)
class Trend:
    """A line for each channel, over the samples from `start` to `stop`."""

    start: int
    stop: int
    offsets: NDArray[np.float64]  # (channels,), at `start`
    slopes: NDArray[np.float64]  # (channels,), per sample

    def subtract_from(self, values: NDArray, first: int, channels: slice) -> NDArray[np.float64]:
        """Return the residuals of `values`, which hold `channels` from the sample `first` on."""
        residuals = values - self.offsets[channels, None]
        if self.slopes.any():
            times = np.arange(values.shape[1]) + (first - self.start)
            residuals -= np.outer(self.slopes[channels], times)
        return residuals


def compute_means(activity: Activity, segments: list[SampleRange]) -> list[Trend]:
    """Return each segment's mean, as a trend without slope."""
    trends = []
    for start, stop in segments:
        windows = activity.find_windows(start, stop)
        lengths = activity.stops[windows] - activity.starts[windows]
        means = activity.means[:, windows] @ lengths / lengths.sum()
        trends.append(Trend(start, stop, means, np.zeros(len(means))))
    return trends


def fit_trends(
    activity: Activity,
    segments: list[SampleRange],
    is_scored: NDArray[np.bool_],
    is_silent: NDArray[np.bool_],
) -> list[Trend]:
    """Return each segment's trend. Adding a line to a segment adds the same line to its trend.

    A segment with enough `is_silent` windows has residuals of mean 0 there. The other segments
    are matched to those by their mean residual in the `is_scored` windows.
    """
    trends: list[Trend] = []
    unmatched_indices = []
    response_sum, response_length = np.zeros(len(activity.means)), 0
    for start, stop in segments:
        windows = activity.find_windows(start, stop)
        means, scored, silent = activity.means[:, windows], is_scored[windows], is_silent[windows]
        lengths = activity.stops[windows] - activity.starts[windows]
        times = activity.starts[windows] - start + (lengths - 1) / 2
        scored_length = int(lengths[scored].sum())
        has_silence = lengths[silent].sum() >= MIN_SILENCE_RATIO * scored_length > 0
        if not scored_length:
            scored = np.ones_like(scored)

        if has_silence and times[silent].std() > _MIN_SPREAD_RATIO * times[scored].std():
            centred_times = times[silent] - times[silent].mean()
            slopes = means[:, silent] @ centred_times / (centred_times @ centred_times)
        else:
            slopes = _estimate_median_slopes(means[:, scored], times[scored])
        slopes[np.mean(activity.stds[:, windows] == 0, 1) >= _MIN_CONSTANT_FRACTION] = 0

        residuals = means - np.outer(slopes, times)
        offsets = np.average(residuals[:, scored], 1, lengths[scored])
        if has_silence:
            silent_offsets = np.average(residuals[:, silent], 1, lengths[silent])
            response_sum += scored_length * (offsets - silent_offsets)
            response_length += scored_length
            offsets = silent_offsets
        else:
            unmatched_indices.append(len(trends))
        trends.append(Trend(start, stop, offsets, slopes))

    mean_response = response_sum / max(1, response_length)
    for index in unmatched_indices:
        trends[index] = replace(trends[index], offsets=trends[index].offsets - mean_response)
    return trends


def _estimate_median_slopes(means: NDArray, times: NDArray) -> NDArray[np.float64]:
    """Return Theil's slopes, over pairs half of the windows apart. Unlike least squares, they
    hardly follow transient responses whose size changes during the segment."""
    pair_count = len(times) // 2
    if not pair_count:
        return np.zeros(len(means))
    changes = means[:, -pair_count:] - means[:, :pair_count]
    return np.median(changes / (times[-pair_count:] - times[:pair_count]), 1)
