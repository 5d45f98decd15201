"""How much memory a fit needs, so that one which cannot finish is refused before it starts."""

from dataclasses import dataclass

import psutil

from heschl.core.errors import InputError

MAX_WEIGHTS = 250_000  # features x lags: 2,048 units and a baseline, at 111 lags
_DENSE_WEIGHTS = 12_000  # the Gram matrix then takes 1.2 GB
_PROGRAM = 0.6e9  # bytes that Python and torch take themselves


def is_wide(weights: int) -> bool:
    """Whether the Gram matrix is too large to be built, so that conjugate gradients take over."""
    return weights > _DENSE_WEIGHTS


@dataclass(frozen=True)
class Job:
    samples: int
    channels: int  # of all the listeners who are fitted together
    features: int
    lags: int
    folds: int

    @property
    def for_channels(self) -> float:
        """Bytes: the responses, and the arrays that have the size of their weights."""
        return self.channels * (4 * self.samples + 8 * (16 + 3 * self.folds) * self.weights)

    @property
    def weights(self) -> int:
        return self.features * self.lags

    @property
    def size(self) -> float:
        """Bytes, a little more than is measured."""
        factors = 0 if is_wide(self.weights) else 2 * self.weights**2
        sums = (10 + self.folds) * self.weights * self.features + 8 * self.lags**2
        return self.for_channels + 8 * (factors + sums + 2 * self.samples * self.features)


def require(job: Job, name: str) -> float:
    """Return the bytes that the whole process needs."""
    needed, there = job.size + _PROGRAM, psutil.virtual_memory().total
    if job.weights > MAX_WEIGHTS:
        problem = f"{job.weights} weights, and the limit is {MAX_WEIGHTS}"
    elif needed > there:
        problem = f"which needs {needed / 1e9:.1f} GB, and this machine has {there / 1e9:.1f} GB"
    else:
        return needed
    raise InputError(
        f"{name} has {job.features} features at {job.lags} lags, {problem}. "
        "Use fewer features, a shorter window or a lower rate."
    )
