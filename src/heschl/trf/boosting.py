"""Eelbrain's boosting, on the rows that ridge trains on and scores.

Eelbrain pads a predictor at both ends of every stretch of rows, which would cut its history at
each fold cut and BAD span. So it is given the lagged matrix, as predictors with a single lag.
"""

from collections.abc import Container, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.trf.banded import BandedFit, join
from heschl.trf.gram import Columns
from heschl.trf.moments import spans
from heschl.trf.nesting import Parts
from heschl.trf.problem import Problem, Scores
from heschl.trf.ridge import Fit

_MOST_BYTES = 2**32  # of the lagged matrix
_CONSTANT = 1e-9  # a spread this far below the largest feature's is rounding error


class Boosting:
    """Has the methods of `Ridge`. Early stopping in the inner folds takes the place of lambda."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._used = problem.nesting.rows(problem.nesting.parts)
        self._none = np.full(problem.shape[0], np.nan)

    def alone(self, models: Sequence[slice], keep: Container[int]) -> list[list[Fit]]:
        lags, curves = self._problem.lags, np.empty((len(self._none), 0))
        return [
            [
                Fit(rho, self._none, weights, lags, curves[0], curves, speech)
                for rho, speech, weights in self._fit(columns, m in keep).by_listener()
            ]
            for m, columns in enumerate(models)
        ]

    def joint(
        self,
        base: slice,
        alone: list[Fit],
        models: Sequence[slice],
        keep: Container[int],
        symmetric: bool = False,
    ) -> list[list[BandedFit]]:
        """Boosting treats both groups alike, so it is always `symmetric`."""
        pairs, curves = np.column_stack([self._none] * 2), np.empty((len(self._none), 0, 0))
        return [
            [
                BandedFit(rho, pairs, weights, own.curves, own.grid, curves, own, speech)
                for own, (rho, speech, weights) in zip(
                    alone, self._fit(join(base, columns), m in keep).by_listener(), strict=True
                )
            ]
            for m, columns in enumerate(models)
        ]

    def _fit(self, columns: Columns, keep: bool) -> Scores:
        problem = self._problem
        scores = Scores(problem, columns, keep)
        for k, (_, tests) in enumerate(problem.outer_sets()):
            weights = self._boost(columns, problem.nesting.outer[k])
            scores.add(k, torch.as_tensor(weights, device=problem.design.device), tests)
        return scores

    def _boost(self, columns: Columns, outer: Parts) -> NDArray:
        """(lags, columns, channels): the mean over the inner folds in which any step helped."""
        from eelbrain import UTS, NDVar, Scalar  # two seconds to import, and ridge needs none of it
        from eelbrain._trf import _boosting, shared

        nesting, design = self._problem.nesting, self._problem.design
        rows = nesting.rows(nesting.parts - outer, outer)  # the test fold is never handed over
        line, times = design.x[:, columns], np.flatnonzero(rows)
        spread = line[rows].std(0)
        varies = spread > _CONSTANT * np.abs(line).max()
        weights = np.zeros((len(design.lags), len(spread), design.channels[-1].stop))
        if not varies.any():
            return weights
        if (size := 8 * len(design.lags) * varies.sum() * len(times)) > _MOST_BYTES:
            raise InputError(
                f"trf.estimator is 'boosting', which would need {size / 1e9:.1f} GB here. "
                "Use ridge, fewer features, a shorter window or a lower rate."
            )
        x = np.empty((len(design.lags), varies.sum(), len(times)))
        for i, lag in enumerate(design.lags):
            x[i] = (line[times - lag][:, varies] / spread[varies]).T
        x -= x.mean(2, keepdims=True)

        splits = []
        for inner in nesting.inner(outer):
            nesting.training(outer | inner)  # refuses a set that the gaps have left too small
            masks = nesting.rows(nesting.parts - outer - inner, outer | inner), nesting.rows(inner)
            splits.append(shared.Split(*(spans(mask[rows]).astype(np.int64) for mask in masks)))
        flat = x.reshape(-1, len(times))
        time, whole = UTS(0, 1, len(times)), np.array([[0, len(times)]])

        def signals(values: NDArray, name: str) -> NDVar:
            return NDVar(values, (Scalar(name, np.arange(len(values))), time), name)

        for channels, segments in zip(design.channels, design.responses, strict=True):
            y = design.spread(segments, np.float64(0))[rows].T
            scale = y.std(1, keepdims=True)
            y = np.ascontiguousarray((y - y.mean(1, keepdims=True)) / scale)
            data = shared.DeconvolutionData(signals(y, "channel"), signals(flat, "weight"))
            data.splits = shared.Splits(splits, None, len(splits), 1, 0, None, whole, whole)
            model = _boosting.Boosting(data)
            model.fit(0, 1, selective_stopping=0, error="l2")  # the defaults of eelbrain.boosting
            helped = np.array([~run.h_failed for run in model.split_results])[..., None]
            steps = np.array([run.h[..., 0] for run in model.split_results])
            mean = np.where(helped, steps, 0).sum(0) / np.maximum(helped.sum(0), 1) * scale
            weights[:, varies, channels] = mean.T.reshape(*x.shape[:2], -1) / spread[varies, None]
        return weights
