"""Removing the pattern at the stride's rate that a rectifying reduction creates.

States without their position code have the same mean at each position of a trailing window, but
not the same variance. A magnitude or a change turns that variance into a mean.
"""

import torch
from torch import Tensor

from heschl.extract.reductions import Reduction

_RECTIFYING = ("magnitude_change", "kmeans")


def correct_stride_bias(
    reduction: Reduction, kind: str, reference_states: Tensor | None
) -> Reduction:
    """Return `reduction` without the bias that it has at each position of the reference speech.

    `reference_states` is (windows, frames, units), or None for a model without trailing windows.
    The result takes whole windows. The bias is scaled by each window's activity, so that constant
    states, as in silence, give constant features.
    """
    if reference_states is None or kind not in _RECTIFYING:
        return reduction
    frame_count = reference_states.shape[1]
    bias = _estimate_bias(reduction, reference_states)

    def apply(states: Tensor, previous: Tensor) -> Tensor:
        activity = _compute_activity(states, previous, frame_count)
        return (reduction.apply(states, previous) - (activity * bias).flatten(0, 1)).clamp(min=0)

    return Reduction(reduction.columns, apply)


def _estimate_bias(reduction: Reduction, reference_states: Tensor) -> Tensor:
    """Return the bias for a unit of activity, (frames, columns)."""
    frame_count = reference_states.shape[1]
    states, previous = reference_states[1:].flatten(0, 1), reference_states[0, -1:]
    features = reduction.apply(states, previous).unflatten(0, (-1, frame_count))
    deviations = features - features.mean(1, keepdim=True)
    activity = _compute_activity(states, previous, frame_count)
    tiny = torch.finfo(states.dtype).tiny
    mean_activity = activity.mean().clamp(min=tiny)
    mean_deviation = deviations.mean(0)
    # James-Stein shrinkage: a column without a bias must not receive the sampling error as one.
    residuals = deviations - activity / mean_activity * mean_deviation
    error_variance = residuals.square().mean((0, 1)) / len(residuals)
    noise_fraction = error_variance / mean_deviation.square().mean(0).clamp(min=tiny)
    return mean_deviation * (1 - noise_fraction).clamp(min=0) / mean_activity


def _compute_activity(states: Tensor, previous: Tensor, frame_count: int) -> Tensor:
    """Return each window's mean absolute difference between successive frames, (windows, 1, 1)."""
    differences = states.diff(dim=0, prepend=previous).abs()
    return differences.unflatten(0, (-1, frame_count)).mean((1, 2), keepdim=True)
