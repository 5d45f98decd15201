"""Conjugate gradients, which take over for whole layers, held to the explicit matrix."""

import numpy as np
import psutil
import pytest
from reference import nested_banded, nested_ridge
from scipy.signal import butter, sosfilt
from test_controls import stored, write_story
from test_ridge import DEVICES, WINDOW, planted

from heschl.core.errors import InputError
from heschl.trf import cross_validate, cross_validate_banded, gram, memory

LAGS = range(-3, 9)


@pytest.fixture
def wide(monkeypatch):
    monkeypatch.setattr(memory, "_DENSE_WEIGHTS", 0)
    monkeypatch.setattr(gram.Gram, "block", None)  # so that nothing dense can be built


def layer(noise):
    """Smooth and correlated, as hidden states are, with a BAD span."""
    x, y, _ = planted([500] * 4, features=12, noise=noise)
    mix = np.eye(12) + 0.5 * np.random.default_rng(1).normal(size=(12, 12))
    folds = [np.full(500, k) for k in range(4)]
    folds[1][200:230] = -1
    return [sosfilt(butter(2, 0.3, output="sos"), s, 0) @ mix for s in x], y, folds


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("noise", "unit"), [(0.1, 1), (30, 1e-13)])
def test_ridge_equals_the_explicit_matrix(wide, noise, unit, device):
    x, y, folds = layer(noise)
    y = [s * unit for s in y]
    fit = cross_validate(x, y, folds, **WINDOW, gap=0.11, device=device)
    rho, lambdas, _ = nested_ridge(x, y, folds, LAGS, fit.grid, gap=11)
    np.testing.assert_array_equal(fit.lambdas, lambdas)
    np.testing.assert_allclose(fit.rho, rho, atol=1e-5)
    # Only where the scores fall are the smallest lambdas passed over.
    assert np.isnan(fit.curves[:, 0]).all() == (noise > 1)


@pytest.mark.parametrize("device", DEVICES)
def test_banded_ridge_equals_the_explicit_matrix(wide, device):
    both, y, folds = layer(5)
    base, x = [s[:, :3] for s in both], [1e3 * s[:, 3:] for s in both]
    fit = cross_validate_banded(base, x, y, folds, **WINDOW, device=device)
    rho = nested_banded(base, x, y, folds, LAGS, fit.baseline.grid, fit.grid)[0]
    np.testing.assert_allclose(fit.rho, rho, atol=1e-5)


def test_the_stages_give_the_same_scores_by_either_method(project, request):
    write_story(project, listeners=2)
    expected = project.scores(), stored("true", "trf")
    request.getfixturevalue("wide")
    for name, scores in project.scores().items():
        assert scores == pytest.approx(expected[0][name], abs=1e-5)
    np.testing.assert_allclose(stored("true", "trf"), expected[1], atol=1e-11)


def test_what_cannot_fit_is_refused_at_once(monkeypatch):
    small = psutil.virtual_memory()._replace(total=2e9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    x, y, _ = planted([300] * 4, features=512)
    with pytest.raises(InputError, match=r"512 features at 111 lags, which needs .* has 2.0 GB"):
        cross_validate(x, y, range(4), fs=100, tmin=-0.1, tmax=1)


def test_a_predictor_that_is_silent_in_training_scores_zero(wide):
    x, y, _ = planted([400] * 3)
    fit = cross_validate([0 * x[0], 0 * x[1], x[2]], y, range(3), **WINDOW)
    assert not fit.rho.any()
