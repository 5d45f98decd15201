"""Tests against fits of a circularly shifted predictor, for studies with few listeners."""

import numpy as np
from numpy.typing import ArrayLike

from heschl.core.errors import InputError
from heschl.stats.listeners import ROUNDING, Significance, checked


def shift_test(observed: ArrayLike, null: ArrayLike) -> Significance:
    """Test whether each of `observed` lies above its column of (shifts, hypotheses).

    The hypotheses are predictors or channels, and each row must come from one shift of all.
    Their nulls differ in width, so each is standardised before the maximum is taken. The observed
    value counts as one more shift throughout, which keeps the test exact.
    """
    first, rest = checked(observed, "observed", (1,)), checked(null, "null", (2,))
    if rest.shape[1] != len(first):
        raise InputError(f"null has shape {rest.shape}. Give it {len(first)} columns.")
    values = np.vstack([first, rest])
    centred, spread = values - values.mean(0), values.std(0)
    z = np.divide(centred, spread, out=np.zeros_like(values), where=spread > ROUNDING)
    return Significance.of(z)
