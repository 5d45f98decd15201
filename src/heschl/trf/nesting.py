"""Which rows are trained on and which are scored, in outer and inner folds."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from heschl.core.errors import InputError
from heschl.trf.moments import Design, Moments

Parts = frozenset[int]
_LEAST_SHARE = 0.05


class Nesting:
    """Rows in parts. A part is a fold or, where there are only two folds, half of one.

    `folds` and `halves` label each row of the time line, and rows of fold -1 are not used.
    No row within `gap` samples of a held-out part is trained on.
    """

    def __init__(
        self, design: Design, folds: NDArray[np.int64], halves: NDArray[np.int64] | None, gap: int
    ) -> None:
        used = folds >= 0
        self.labels = np.unique(folds[used])
        count = len(self.labels)
        if not 2 <= count <= 20:
            raise InputError(f"folds names {count} different folds. Use from 2 to 20.")
        part = np.where(used, np.searchsorted(self.labels, folds), -1)
        self.outer = [frozenset([k]) for k in range(count)]
        if count == 2:
            part = np.where(used, 2 * part + (_halve(part) if halves is None else halves), -1)
            self.outer = [frozenset([0, 1]), frozenset([2, 3])]
        self.parts = frozenset().union(*self.outer)

        self._design, self._part = design, part
        self._sizes = np.bincount(part[used], minlength=len(self.parts))
        self.least_share = 1.0  # that the gaps have left of any training set so far
        self._near = {p: maximum_filter1d(part == p, 2 * gap + 1) for p in self.parts}
        # Most rows lie far from every other part. Their sums are taken once and reused.
        self._border = used & (sum(near.astype(np.int8) for near in self._near.values()) > 1)
        self._cores = {p: design.moments((part == p) & ~self._border) for p in sorted(self.parts)}

    def inner(self, outer: Parts) -> list[Parts]:
        """The validation sets of an outer fold: the other parts, in at most four groups."""
        others = sorted(self.parts - outer)
        groups: Iterable[NDArray] = np.array_split(others, min(4, len(others)))
        return [frozenset(group.tolist()) for group in groups]

    def inner_uses(self) -> dict[Parts, list[tuple[int, int, Parts]]]:
        """For each set left out of training: the outer folds, inner numbers and inner parts."""
        # Outer fold a with inner fold b trains on the same rows as outer b with inner a.
        uses = defaultdict(list)
        for k, outer in enumerate(self.outer):
            for j, inner in enumerate(self.inner(outer)):
                uses[outer | inner].append((k, j, inner))
        return uses

    def rows(self, parts: Parts, clear_of: Parts = frozenset()) -> NDArray[np.bool_]:
        """The rows of `parts` that keep the gap from `clear_of`."""
        mask = np.isin(self._part, list(parts))
        for p in clear_of:
            mask &= ~self._near[p]
        return mask

    def training(self, held_out: Parts) -> Moments:
        moments = self.moments(self.parts - held_out, held_out)
        share = moments.n / sum(self._sizes[p] for p in self.parts - held_out)
        if share < _LEAST_SHARE:
            raise InputError(
                f"The guard gaps leave only {share:.0%} of a training set, because the folds "
                "alternate so quickly. Use more folds or a shorter lag window."
            )
        self.least_share = min(self.least_share, share)
        return moments

    def moments(self, parts: Parts, clear_of: Parts = frozenset()) -> Moments:
        """Sum over the rows of `parts` that keep the gap from `clear_of`."""
        total = reduce(add, (self._cores[p] for p in sorted(parts)))
        if self._border.any():
            rest = self._border & self.rows(parts, clear_of)
            if rest.any():
                total += self._design.moments(rest)
        if total.n < 3:
            raise InputError(
                f"Only {total.n} samples are left in a training or test set. "
                "Use fewer folds, a shorter lag window or more data."
            )
        return total


def _halve(part: NDArray[np.int64]) -> NDArray[np.int64]:
    """Label the later half of each fold's rows 1."""
    halves = np.zeros_like(part)
    for fold in (0, 1):
        rows = np.flatnonzero(part == fold)
        halves[rows[len(rows) // 2 :]] = 1
    return halves
