"""The training and test sets of a nested cross-validation, as sums that every fit can share."""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from heschl.core.errors import InputError
from heschl.trf import inputs, memory
from heschl.trf.gram import ALL, Columns, Gram, quadratic
from heschl.trf.lags import lag_samples
from heschl.trf.moments import Design, Moments
from heschl.trf.nesting import Nesting

ROUNDING = 1e-12  # a variance this far below the sum of squares is rounding error


class Rows:
    """A set of rows, through its centred sums."""

    def __init__(self, design: Design, moments: Moments) -> None:
        self.gram = Gram.of(design, moments)
        self.covariance = moments.covariance()  # (lags, features, channels)
        # For a feature that is constant here, such as a rare event, this is only rounding error,
        # which a correlation would score as if it were a model.
        constant = self.gram.variances() <= ROUNDING * moments.n * design.power
        self.covariance.masked_fill_(constant[..., None], 0)


class HeldOut(Rows):
    """Rows that are scored. `power` is each feature's variance over the whole study."""

    def __init__(self, design: Design, moments: Moments, power: Tensor) -> None:
        super().__init__(design, moments)
        self.variance = moments.variance()
        self.floors = ROUNDING * moments.n * power
        flat = torch.nonzero(self.variance <= ROUNDING * moments.yy)
        if len(flat):
            raise InputError(
                f"Channel {int(flat[0])} of y is constant in a fold, so it has no correlation. "
                "Leave it out."
            )

    def floor(self, columns: Columns) -> Tensor:
        """A prediction that varies less than this, for weights of norm one, is constant."""
        return self.floors[columns].mean()


class Scorer:
    """From weights of (lags, columns, channels) to the correlations of (tests, channels)."""

    def __init__(
        self, tests: Sequence[HeldOut], columns: Columns, channels: Tensor | slice = ALL
    ) -> None:
        self._grams = [test.gram.select(columns) for test in tests]
        self._covariances = [test.covariance[:, columns][..., channels] for test in tests]
        self._variance = torch.stack([test.variance[channels] for test in tests])
        self._floors = torch.stack([test.floors[columns] for test in tests])

    def __call__(self, weights: Tensor) -> NDArray:
        products = [(weights * covariance).flatten(0, 1).sum(0) for covariance in self._covariances]
        predicted, floor = quadratic(self._grams, weights), self._floors @ weights.square().sum(0)
        return correlation(torch.stack(products), torch.stack(predicted), self._variance, floor)


def correlation(product: Tensor, predicted: Tensor, variance: Tensor, floor: Tensor) -> NDArray:
    """Pearson's correlation from centred sums, or 0 if the prediction is constant."""
    rho = product / (predicted.sqrt() * variance.sqrt())
    return torch.where(predicted > floor, rho.clamp(-1, 1), 0).cpu().numpy()


class Problem:
    """Listeners who share predictors and folds, and therefore every Gram matrix.

    Takes the arguments of `cross_validate`, with one `y` for each listener. `x` may hold several
    predictors side by side, of which each fit takes some columns. With two folds, `halves` may
    label each sample 0 or 1 to say how its fold is split to choose lambda. Samples that `speech`
    labels 1 get a second score.
    """

    def __init__(
        self,
        x: Sequence[ArrayLike],
        responses: Sequence[Sequence[ArrayLike]],
        folds: Sequence[ArrayLike],
        *,
        fs: float,
        tmin: float,
        tmax: float,
        gap: float = 0.0,
        halves: Sequence[ArrayLike] | None = None,
        speech: Sequence[ArrayLike] | None = None,
        device: str | torch.device = "cpu",
        name: str = "x",
    ) -> None:
        lags = lag_samples(fs, tmin, tmax)
        self.lags = np.array(lags) / fs
        if not 0 <= gap < np.inf:
            raise InputError(f"gap is {gap}. Give zero or more seconds.")
        reach = ceil(round(gap * fs, 6))
        predictor = inputs.segments(x, "x")
        labels = inputs.labels(folds, predictor, "folds")
        listeners = [inputs.segments(y, "y", labels) for y in responses]
        sizes = sum(map(len, predictor)), sum(y[0].shape[1] for y in listeners)
        joined = np.concatenate(labels)
        count = len(np.unique(joined[joined >= 0]))
        memory.require(memory.Job(*sizes, predictor[0].shape[1], len(lags), count), name)
        self.design = design = Design(predictor, listeners, lags, reach, torch.device(device))
        self.channels = design.channels

        def line(values: Sequence[ArrayLike], name: str) -> NDArray:
            return design.spread(inputs.labels(values, predictor, name), np.int64(-1))

        split = None if halves is None else line(halves, "halves")
        self.nesting = nesting = Nesting(design, line(labels, "folds"), split, reach)
        self.shape = len(nesting.outer), len(nesting.inner(nesting.outer[0]))
        self.speech = None if speech is None else line(speech, "speech") == 1
        everything = nesting.training(frozenset())
        self.whole = Rows(design, everything)
        self._squares = everything.zz[0].diagonal().clone()
        self._rows, self._power = everything.n, self.whole.gram.diagonal() / everything.n

    def unit(self, columns: slice, name: str = "x") -> float:
        """The mean diagonal of the columns' Gram matrix: the natural unit of lambda."""
        unit = float(self._power[columns].mean()) * self._rows
        if unit <= ROUNDING * float(self._squares[columns].mean()):
            raise InputError(
                f"{name} is constant, so it predicts nothing. Give a predictor that varies."
            )
        return unit

    def channels_of(self, listeners: NDArray[np.bool_]) -> Tensor:
        """The numbers of some listeners' channels."""
        each = np.repeat(listeners, [c.stop - c.start for c in self.channels])
        return torch.as_tensor(np.flatnonzero(each), device=self.design.device)

    def inner_sets(self) -> Iterator[tuple[Rows, list[tuple[int, int, HeldOut]]]]:
        """Each inner training set, with the (outer fold, inner fold, rows) that validate it."""
        nesting = self.nesting
        for held_out, users in nesting.inner_uses().items():
            training = Rows(self.design, nesting.training(held_out))
            sums = ((k, j, nesting.moments(inner, nesting.outer[k])) for k, j, inner in users)
            yield training, [(k, j, HeldOut(self.design, m, self._power)) for k, j, m in sums]
            del training

    def outer_sets(self) -> Iterator[tuple[Rows, list[HeldOut]]]:
        """Each fold's training set, with its test set and, if there is one, that of its speech."""
        for outer in self.nesting.outer:
            sums = [self.nesting.moments(outer)]
            if self.speech is not None:
                sums.append(self.design.moments(self.nesting.rows(outer) & self.speech))
            tests = [HeldOut(self.design, moments, self._power) for moments in sums]
            yield Rows(self.design, self.nesting.training(outer)), tests


class Scores:
    """One model's held-out correlations, gathered fold by fold.

    Only a model to `keep` gets its weights and its score on speech.
    """

    def __init__(self, problem: Problem, columns: Columns, keep: bool) -> None:
        self._channels, self._columns, self._keep = problem.channels, columns, keep
        lags, features, channels = problem.whole.covariance.shape
        folds, width = problem.shape[0], len(np.arange(features)[columns])
        self._rho = np.empty((1 + (keep and problem.speech is not None), folds, channels))
        self._weights = np.empty((folds if keep else 0, lags, width, channels))

    def add(self, fold: int, weights: Tensor, tests: list[HeldOut]) -> None:
        self._rho[:, fold] = Scorer(tests[: len(self._rho)], self._columns)(weights)
        if self._keep:
            self._weights[fold] = weights.cpu().numpy()

    def by_listener(self) -> Iterator[tuple[NDArray, NDArray | None, NDArray]]:
        """Each listener's correlations, those on speech alone, and weights."""
        for c in self._channels:
            speech = self._rho[1, :, c] if len(self._rho) > 1 else None
            yield self._rho[0, :, c], speech, self._weights[..., c]
