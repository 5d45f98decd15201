"""All that one analysis found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heschl.formats.epochs import Header
from heschl.rsa.brains import Brains
from heschl.rsa.maps import Maps
from heschl.rsa.models import Features
from heschl.rsa.permutations import Test
from heschl.rsa.second_order import Structure
from heschl.rsa.settings import RsaSettings


@dataclass(frozen=True)
class Results:
    name: str
    settings: RsaSettings
    facts: dict[str, Any]  # of the machine states
    header: Header  # of the epochs
    items: int
    dropped: int  # presentations, over all listeners
    ordered: bool  # the model RDMs depend on the order of presentation
    shifted: bool  # the null moved the labels along that order, and did not shuffle them
    brains: Brains
    features: Features
    times: NDArray[np.float64]  # the middle of each window of the models, in seconds
    lags: NDArray[np.float64]  # seconds
    tested: list[int]  # the places among `lags` of those that `test` has
    maps: Maps
    test: Test
    model_inflation: NDArray[np.float64]  # (windows, models)
    feature_inflation: NDArray[np.float64]  # (windows, features)
    structure: Structure | None  # of models by phone

    @cached_property
    def fits(self) -> NDArray[np.float32]:
        """(tested lags, features, points)."""
        return self.maps.fits[self.tested]

    @property
    def p(self) -> NDArray[np.float64]:
        pooled = self.settings.correction == "pooled"
        return self.test.p_pooled if pooled else self.test.p_family_wise

    @cached_property
    def significant(self) -> NDArray[np.bool_]:
        return self.p <= self.settings.alpha

    def peak(self, feature: int) -> tuple[int, int]:
        """The tested lag and the point of the smallest p."""
        pooled = self.settings.correction == "pooled"
        score: NDArray = np.nan_to_num(
            (self.fits if pooled else self.test.z)[:, feature], nan=-np.inf
        )
        best = np.lexsort([-score.ravel(), np.nan_to_num(self.p[:, feature], nan=2).ravel()])[0]
        lag, point = np.unravel_index(best, score.shape)
        return int(lag), int(point)

    def lag(self, tested: int) -> float:
        return float(self.lags[self.tested[tested]])
