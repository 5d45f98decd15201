"""Banded ridge on simulated arrays."""

import numpy as np
import pytest
from himalaya.ridge import solve_group_ridge_random_search
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Explicit, lagged, nested_banded
from scipy.signal import butter, sosfilt
from test_ridge import DEVICES, WINDOW, assert_matches, hard, planted

from heschl.core.errors import InputError
from heschl.trf import banded, cross_validate, cross_validate_banded
from heschl.trf.banded import fit_banded
from heschl.trf.problem import Problem
from heschl.trf.ridge import fit_ridge

LAGS = range(-3, 9)
GRID = [1, 30, 1000]
GRIDS = {"baseline_lambdas": GRID, "lambdas": GRID}


@pytest.fixture(autouse=True, params=["elimination", "factors"])
def method(request, monkeypatch):
    """Each test runs by both of the methods between which the solver chooses."""
    monkeypatch.setattr(banded, "_suits_elimination", lambda *_: request.param == "elimination")


def groups(lengths, first=2, second=2, **options):
    """Two correlated groups that both drive the response."""
    x, y, _ = planted(lengths, first + second, **options)
    return [s[:, :first] for s in x], [s[:, first:] + 0.7 * s[:, :1] for s in x], y


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    lengths=st.lists(st.integers(40, 120), min_size=2, max_size=7),
    n_folds=st.integers(2, 6),
    first=st.integers(-12, 5),
    count=st.integers(1, 14),
    widths=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    unit=st.sampled_from([1e-13, 1]),
    scale=st.sampled_from([1e-5, 1, 1e4]),
    search=st.sampled_from(["sequential", "grid"]),
)
def test_equals_the_explicit_matrix(lengths, n_folds, first, count, widths, unit, scale, search):
    lags = range(first, first + count)
    base, x, y = groups(lengths, *widths, lags=lags)
    x, y = [(s + 3) * scale for s in x], [(s + 100) * unit for s in y]
    folds, grid = [i % n_folds for i in range(len(x))], [value * scale**2 for value in GRID]
    window = {"fs": 100, "tmin": lags[0] / 100, "tmax": lags[-1] / 100}
    fit = cross_validate_banded(
        base, x, y, folds, **window, baseline_lambdas=GRID, lambdas=grid, search=search
    )
    expected = nested_banded(base, x, y, folds, lags, GRID, [np.inf, *grid], search=search)
    assert_matches(fit, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n_folds", [2, 4])
def test_gaps_and_unused_rows(n_folds, device):
    base, x, y = groups([700, 500])
    folds = [np.arange(len(s)) * n_folds // len(s) for s in x]
    folds[0][100:117] = -1
    fit = cross_validate_banded(base, x, y, folds, **WINDOW, **GRIDS, gap=0.06, device=device)
    assert_matches(fit, nested_banded(base, x, y, folds, LAGS, GRID, [np.inf, *GRID], gap=6))


@pytest.mark.parametrize("kind", ["smooth", "repeated", "zero"])
def test_inner_scores_stay_exact_for_collinear_features(kind):
    lags = range(-3, 37)
    base, x, y = groups([400] * 3, 2, 4, lags=lags, noise=10)
    if kind == "smooth":
        x = [sosfilt(butter(6, 0.15, output="sos"), s, 0) @ (1 + 1e-2 * np.eye(4)) for s in x]
    else:
        extra = [
            np.hstack([b, s[:, :1]]) * (kind == "repeated") for b, s in zip(base, x, strict=True)
        ]
        x = [np.hstack([s[:, :1], more]) for s, more in zip(x, extra, strict=True)]
    fit = cross_validate_banded(base, x, y, range(3), fs=100, tmin=-0.03, tmax=0.36)
    data = Explicit([np.hstack(pair) for pair in zip(base, x, strict=True)], y, range(3), lags)
    inner = next(data.splits())[2]
    for value, found in zip(fit.grid, fit.curves[0, 0], strict=True):
        penalties = np.repeat([fit.anchors[0, 0], value], [2, 4])
        expected = np.mean([data.score(*rows, penalties)[0] for rows in inner])
        assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["smooth", "repeated", "tiny", "huge", "mixed"])
def test_inner_scores_of_single_precision_responses_equal_those_of_double(kind, device):
    x, y, _ = planted([500] * 3, 8)
    base, x = zip(*(np.split(s, [5], 1) for s in hard(kind, x)), strict=True)
    single = [(1e-14 * s).astype(np.float32) for s in y]
    fit = cross_validate_banded(base, x, single, range(3), **WINDOW, device=device)
    exact = cross_validate_banded(base, x, [s.astype(float) for s in single], range(3), **WINDOW)
    np.testing.assert_allclose(fit.curves, exact.curves, atol=2e-6)
    np.testing.assert_allclose(fit.rho, exact.rho, atol=1e-5)


def test_single_precision_responses_choose_the_same_lambdas_with_few_rows():
    base, x, y = groups([40] * 3, 4, 4, channels=50)
    single = [(1e-13 * s).astype(np.float32) for s in y]
    fit = cross_validate_banded(base, x, single, range(3), **WINDOW)
    exact = cross_validate_banded(base, x, [s.astype(float) for s in single], range(3), **WINDOW)
    np.testing.assert_allclose(fit.curves, exact.curves, atol=1e-6)
    np.testing.assert_array_equal(fit.lambdas, exact.lambdas)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_predictor_that_no_inner_fold_can_judge_is_left_out(dtype):
    """It is silent in both of the last fold's inner folds."""
    base, x, y = groups([400] * 3, 4, 2)
    x, y = [0 * x[0], 0 * x[1], x[2]], [s.astype(dtype) for s in y]
    fit = cross_validate_banded(base, x, y, range(3), **WINDOW)
    assert np.ptp(fit.curves[2]) < 1e-12
    assert np.isinf(fit.lambdas[2, 1])


@pytest.mark.parametrize("pair", [(3.0, 500.0), (2000.0, 0.5)])
def test_equals_himalaya_at_fixed_lambdas(pair):
    base, x, y = groups([300] * 3)
    fixed = {"baseline_lambdas": pair[0], "lambdas": pair[1], "optional": False}
    fit = cross_validate_banded(base, x, y, range(3), **WINDOW, **fixed)
    spaces = [np.concatenate([lagged(s, LAGS) for s in group[1:]]) for group in (base, x)]
    # himalaya penalises a group by alpha / gamma, and its gammas add up to one.
    alpha = 1 / sum(1 / value for value in pair)
    options = {"fit_intercept": True, "return_weights": True, "progress_bar": False, "cv": 2}
    weights = solve_group_ridge_random_search(
        spaces, np.concatenate(y[1:]), alpha / np.array([pair]), alphas=alpha, **options
    )[1]
    expected = np.concatenate([part.reshape(len(LAGS), 2, -1) for part in np.split(weights, 2)], 1)
    np.testing.assert_allclose(fit.weights[0], expected, atol=1e-8)


def test_planted_weights_come_back_in_their_groups():
    x, y, weights = planted([1500] * 4, features=3, noise=1e-3)
    base, other = [s[:, :1] for s in x], [s[:, 1:] for s in x]
    fit = cross_validate_banded(base, other, y, range(4), **WINDOW, search="grid")
    np.testing.assert_allclose(fit.weights.mean(0), weights, atol=0.02)
    assert fit.unique_rho.mean() > 0.3


def test_useless_features_cost_the_baseline_next_to_nothing():
    base, y, _ = planted([500] * 4, channels=20, noise=6)
    x = planted([500] * 4, features=20, seed=1)[0]
    fit = cross_validate_banded(base, x, y, range(4), **WINDOW)
    both = [np.hstack(pair) for pair in zip(base, x, strict=True)]
    one_lambda = cross_validate(both, y, range(4), **WINDOW)
    assert (one_lambda.rho - fit.baseline.rho).mean() < -0.05
    assert abs(fit.unique_rho.mean()) < 1e-3
    weak = cross_validate_banded(base, x, y, range(4), **WINDOW, lambdas=[1, 100])
    assert np.isinf(weak.lambdas[:, 1]).all()
    assert not weak.unique_rho.any()
    assert not weak.weights[:, :, 2:].any()


def test_listeners_and_predictors_together_equal_each_alone():
    base, x, clean = groups([200] * 4, noise=0.5)
    noisy = groups([200] * 4, channels=5, noise=30)[2]
    other = planted([200] * 4, features=1, seed=1)[0]
    stacked = [np.hstack(parts) for parts in zip(base, x, other, strict=True)]
    problem = Problem(stacked, [clean, noisy], range(4), **WINDOW)
    (alone,) = fit_ridge(problem, [(slice(0, 2), np.array(GRID))], keep=[])
    assert np.any(alone[0].lambdas != alone[1].lambdas)
    grid = np.array([np.inf, *GRID])
    models = [(slice(2, 4), grid), (slice(4, 5), grid)]
    joint = fit_banded(problem, slice(0, 2), alone, models, keep=[0, 1])
    for fits, own in zip(joint, [x, other], strict=True):
        for fit, y in zip(fits, [clean, noisy], strict=True):
            assert_matches(fit, nested_banded(base, own, y, range(4), LAGS, GRID, grid))


def test_held_out_responses_do_not_reach_their_own_fit():
    base, x, y = groups([1200])
    folds = [np.arange(1200) // 300]
    before = cross_validate_banded(base, x, y, folds, **WINDOW, gap=0.11)
    y[0][300 - 11 : 600 + 11] *= -50
    after = cross_validate_banded(base, x, y, folds, **WINDOW, gap=0.11)
    np.testing.assert_allclose(after.curves[1], before.curves[1], atol=1e-9)
    np.testing.assert_allclose(after.weights[1], before.weights[1], atol=1e-9)


def test_no_penalty_on_a_copy_of_the_baseline_adds_nothing():
    base, y, _ = planted([300] * 3)
    fixed = {"baseline_lambdas": [0], "lambdas": [0], "optional": False}
    fit = cross_validate_banded(base, base, y, range(3), **WINDOW, **fixed)
    np.testing.assert_allclose(fit.unique_rho, 0, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"search": "random"}, "search is 'random'"),
        ({"baseline": [np.zeros(100)] * 3}, "baseline is constant"),
        ({"x": [np.zeros(100)] * 3}, "x is constant"),
        ({"baseline": [np.arange(99)] * 3}, r"baseline\[0\] has shape"),
        ({"baseline": [np.full(100, np.nan)] * 3}, r"baseline\[0\] is NaN"),
        ({"x": [np.eye(100)] * 3, "tmax": 40}, "baseline with x has 102 features"),
    ],
)
def test_bad_input_is_named(change, message):
    base, x, y = groups([100] * 3)
    arguments = {"baseline": base, "x": x, "y": y, "folds": range(3), **WINDOW}
    with pytest.raises(InputError, match=message):
        cross_validate_banded(**arguments | change)
