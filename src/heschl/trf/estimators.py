"""The estimators behind `trf.estimator`. Each fits columns of a problem alone or with others.

Results are by model, then by listener. Only the models numbered in `keep` get their weights.
"""

from collections.abc import Container, Sequence

import numpy as np

from heschl.formats.fits import JointFit, ListenerFit
from heschl.trf.banded import BandedFit, fit_banded
from heschl.trf.boosting import Boosting
from heschl.trf.problem import Problem
from heschl.trf.ridge import Fit, fit_ridge
from heschl.trf.settings import TrfSettings


class Ridge:
    def __init__(self, settings: TrfSettings, problem: Problem) -> None:
        self._relative, self._problem = np.array(settings.lambdas), problem

    def alone(self, models: Sequence[slice], keep: Container[int]) -> list[list[Fit]]:
        grids = [(columns, self._problem.unit(columns) * self._relative) for columns in models]
        return fit_ridge(self._problem, grids, keep)

    def joint(
        self,
        base: slice,
        alone: list[Fit],
        models: Sequence[slice],
        keep: Container[int],
        symmetric: bool = False,
    ) -> list[list[BandedFit]]:
        """`symmetric` tries every pair of lambdas, and lets either group be switched off."""
        relative = np.array([np.inf, *self._relative])
        grids = [(columns, self._problem.unit(columns) * relative) for columns in models]
        anchors = [*alone[0].grid, np.inf] if symmetric else None
        return fit_banded(self._problem, base, alone, grids, keep, anchors)


def estimator(settings: TrfSettings, problem: Problem) -> Ridge | Boosting:
    return Ridge(settings, problem) if settings.estimator == "ridge" else Boosting(problem)


def stored(fit: Fit | BandedFit) -> ListenerFit | JointFit:
    if isinstance(fit, Fit):
        return ListenerFit(fit.rho, fit.lambdas, fit.grid, fit.curves, fit.speech_rho)
    speech, before = fit.speech_rho, fit.baseline.speech_rho
    gain = None if speech is None or before is None else speech - before
    choice = (fit.lambdas, fit.anchors, fit.grid, fit.curves)
    return JointFit(fit.rho, fit.unique_rho, *choice, speech, gain)
