import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Explicit, lagged, nested_ridge
from scipy.signal import butter, sosfilt

from heschl.core.errors import InputError
from heschl.trf import cross_validate
from heschl.trf.gram import ALL
from heschl.trf.lags import lag_samples
from heschl.trf.problem import Problem
from heschl.trf.ridge import fit_ridge

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
WINDOW = {"fs": 100, "tmin": -0.03, "tmax": 0.08}


def planted(lengths, features=2, channels=3, lags=range(-3, 9), noise=3.0, seed=0):
    rng = np.random.default_rng(seed)
    x = [sosfilt(butter(1, 0.3, output="sos"), rng.normal(size=(n, features)), 0) for n in lengths]
    weights = rng.normal(size=(len(lags) * features, channels))
    y = [lagged(s, lags) @ weights + noise * rng.normal(size=(len(s), channels)) for s in x]
    return x, y, weights.reshape(len(lags), features, channels)


def assert_matches(fit, expected, tolerance=1e-7):
    rho, lambdas, weights = expected
    np.testing.assert_array_equal(fit.lambdas, lambdas)
    np.testing.assert_allclose(fit.rho, rho, atol=tolerance)
    np.testing.assert_allclose(fit.weights, weights, atol=100 * tolerance * np.abs(weights).max())


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    lengths=st.lists(st.integers(25, 150), min_size=2, max_size=9),
    n_folds=st.integers(2, 9),
    first=st.integers(-40, 8),
    count=st.integers(1, 40),
    features=st.integers(1, 5),
    fs=st.sampled_from([10, 64, 100, 600.615, 2000]),
    unit=st.sampled_from([1e-13, 1, 1e6]),
)
def test_equals_the_explicit_matrix(lengths, n_folds, first, count, features, fs, unit):
    lags = range(first, max(first + count, -5))
    x, y, _ = planted(lengths, features, lags=lags)
    x, y = [s + 3 for s in x], [(s + 100) * unit for s in y]
    folds = [i % n_folds for i in range(len(x))]
    grid = [0.1, 10, 1000]
    fit = cross_validate(x, y, folds, fs=fs, tmin=lags[0] / fs, tmax=lags[-1] / fs, lambdas=grid)
    assert_matches(fit, nested_ridge(x, y, folds, lags, grid))
    np.testing.assert_allclose(fit.lags * fs, lags)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n_folds", [2, 4, 7, 20])
def test_gaps_and_unused_rows(n_folds, device):
    x, y, _ = planted([700, 500])
    folds = [np.arange(len(s)) * n_folds // len(s) for s in x]
    folds[0][100:117] = folds[1][:5] = -1
    expected = nested_ridge(x, y, folds, range(-3, 9), [1, 30, 1000], gap=6)
    y[0][100:117] = np.nan
    fit = cross_validate(x, y, folds, **WINDOW, lambdas=[1, 30, 1000], gap=0.06, device=device)
    assert_matches(fit, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("relative", [0, 1e-9, 1e-7, 1e-5, 1])
def test_smooth_collinear_features_stay_exact(relative, device):
    """Wide enough for the Schur recursion, and as badly conditioned as real predictors get."""
    lags = range(-5, 45)
    x, y, _ = planted([900] * 4, features=8, lags=lags, noise=10)
    if relative:
        mix = np.ones((8, 8)) + 1e-2 * np.eye(8)
        x = [sosfilt(butter(6, 0.15, output="sos"), s, 0) @ mix for s in x]
    grid = [relative * np.concatenate(x).var() * 3600]
    fit = cross_validate(x, y, range(4), fs=100, tmin=-0.05, tmax=0.44, lambdas=grid, device=device)
    np.testing.assert_allclose(fit.rho, nested_ridge(x, y, range(4), lags, grid)[0], atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("relative", [1e-7, 1e-5, 1e-3])
@pytest.mark.parametrize("sparse", [False, True])
def test_more_weights_than_rows_stay_exact(sparse, relative, device):
    """Here the Schur recursion's rounding errors grow with the square of the condition number."""
    lags = range(-5, 60)
    x, y, _ = planted([60] * 3, features=6, lags=lags)
    x = [1.0 * (s > 1) if sparse else s + 3 for s in x]
    grid = [relative * np.concatenate([lagged(s, lags) for s in x]).var(0).mean() * 120]
    fit = cross_validate(x, y, range(3), fs=100, tmin=-0.05, tmax=0.59, lambdas=grid, device=device)
    np.testing.assert_allclose(fit.rho, nested_ridge(x, y, range(3), lags, grid)[0], atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["smooth", "repeated", "impulses"])
def test_the_eigenbasis_for_many_channels_stays_exact(kind, device):
    """Its partial fractions divide by gaps between eigenvalues, which these make small."""
    lags = range(-3, 27)
    x, y, _ = planted([300] * 3, channels=40, lags=lags, noise=10)
    if kind == "smooth":
        x = [sosfilt(butter(6, 0.15, output="sos"), s, 0) @ (1 + 1e-2 * np.eye(2)) for s in x]
    else:
        impulses = np.arange(300)[:, None] % 100 == [10, 50]
        x = [s[:, [0, 0]] if kind == "repeated" else 1.0 * impulses for s in x]
    fit = cross_validate(x, y, range(3), fs=100, tmin=-0.03, tmax=0.26, device=device)
    data = Explicit(x, y, range(3), lags)
    inner = next(data.splits())[2]
    expected = [np.mean([data.score(*rows, value)[0] for rows in inner]) for value in fit.grid]
    np.testing.assert_allclose(fit.curves[0], expected, atol=1e-10)


def test_no_penalty_with_a_repeated_feature_gives_the_least_norm_answer():
    x, y, _ = planted([200] * 3, features=1)
    x = [np.hstack([s, s]) for s in x]
    fit = cross_validate(x, y, range(3), **WINDOW, lambdas=[0])
    assert_matches(fit, nested_ridge(x, y, range(3), range(-3, 9), [0]))


def test_planted_weights_come_back_from_float32_tesla():
    x, y, weights = planted([2000] * 4, noise=1e-3)
    fit = cross_validate(x, [(s * 1e-14).astype(np.float32) for s in y], range(4), **WINDOW)
    np.testing.assert_allclose(fit.weights.mean(0) * 1e14, weights, atol=0.02)
    assert fit.rho.min() > 0.9999


def test_default_grid_follows_the_unit_of_the_predictor():
    x, y, _ = planted([300] * 4)
    one, other = (cross_validate([s * k for s in x], y, range(4), **WINDOW) for k in (1, 1e-7))
    np.testing.assert_allclose(one.rho, other.rho, atol=1e-9)
    z = np.concatenate([lagged(s, range(-3, 9)) for s in x])
    assert one.grid[5] == pytest.approx(z.var(0).mean() * len(z))


def test_listeners_together_equal_listeners_alone():
    x, clean, _ = planted([300] * 4, noise=0.1)
    noisy = planted([300] * 4, channels=5, noise=30)[1]
    grid = 10.0 ** np.arange(-2, 5)
    (fits,) = fit_ridge(Problem(x, [clean, noisy], range(4), **WINDOW), [(ALL, grid)], keep=[0])
    assert fits[0].lambdas[0] < fits[1].lambdas[0]
    for fit, y in zip(fits, [clean, noisy], strict=True):
        assert_matches(fit, nested_ridge(x, y, range(4), range(-3, 9), grid))


def test_held_out_responses_do_not_reach_their_own_fit():
    x, y, _ = planted([1200])
    folds = [np.arange(1200) // 300]
    before = cross_validate(x, y, folds, **WINDOW, gap=0.11)
    y[0][300 - 11 : 600 + 11] *= -50
    after = cross_validate(x, y, folds, **WINDOW, gap=0.11)
    np.testing.assert_allclose(after.curves[1], before.curves[1], atol=1e-9)
    np.testing.assert_allclose(after.weights[1], before.weights[1], atol=1e-9)


def test_a_fold_of_silence_scores_zero():
    x, y, _ = planted([200] * 4)
    x[2][:] = 0
    fit = cross_validate(x, y, range(4), **WINDOW)
    assert np.all(fit.rho[2] == 0)
    assert fit.rho[[0, 1, 3]].min() > 0.3


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ((100, 0, 0.29), range(30)),
        ((64, -0.1, 0.5), range(-6, 33)),
        ((100, -0.07, 0), range(-7, 1)),
    ],
)
def test_lags_allow_for_rounding(window, expected):
    assert lag_samples(*window) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a["y"][1].__setitem__((7, 0), np.nan), r"y\[1\] is NaN or infinite in row 7"),
        (lambda a: a["x"][0].__setitem__((3, 0), np.inf), r"x\[0\] is NaN"),
        (lambda a: a["y"][2].__setitem__((slice(None), 1), 4.0), "Channel 1 of y is constant"),
        (lambda a: a["y"].__setitem__(0, a["y"][0][:-1]), "100 rows"),
        (lambda a: a.update(x=[s * 0 for s in a["x"]]), "x is constant"),
        (lambda a: a.update(x=a["x"][0]), "list of segments"),
        (lambda a: a.update(folds=[0, 0, 0]), "1 different folds"),
        (lambda a: a.update(folds=[0, 1]), "2 entries"),
        (lambda a: a.update(folds=[0, 1, 1.5]), "whole number"),
        (lambda a: a.update(lambdas=[-1]), "lambdas is"),
        (lambda a: a.update(tmin=0.5), "Widen"),
        (lambda a: a.update(tmax=200), "20004 lags at 100 Hz, and the limit is 5001"),
        (lambda a: a.update(x=[s.repeat(60, 1) for s in a["x"]], tmax=40), "limit is 250000"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y, _ = planted([100] * 3)
    arguments = {"x": x, "y": y, "folds": [0, 1, 2], **WINDOW}
    change(arguments)
    with pytest.raises(InputError, match=message):
        cross_validate(**arguments)


def test_gaps_that_leave_almost_nothing_are_refused():
    x, y, _ = planted([4000])
    folds = [np.random.default_rng(0).integers(4, size=400).repeat(10)]
    with pytest.raises(InputError, match="guard gaps leave only"):
        cross_validate(x, y, folds, **WINDOW, gap=0.3)


@pytest.mark.parametrize("device", DEVICES)
def test_single_precision_responses_score_as_the_same_values_in_double(device):
    """With offsets that differ between folds by far more than the signal, and many blocks."""
    x, y, _ = planted([6000] * 4, features=3, noise=10)
    x = [sosfilt(butter(6, 0.15, output="sos"), s, 0) for s in x]
    single = [(1e-14 * (s + 300 * k)).astype(np.float32) for k, s in enumerate(y)]
    fit = cross_validate(x, single, range(4), **WINDOW, device=device)
    expected = nested_ridge(x, [s.astype(float) for s in single], range(4), range(-3, 9), fit.grid)
    np.testing.assert_allclose(fit.rho, expected[0], atol=1e-6)


def hard(kind, x):
    """Eight features that strain float32, each kind in its own way."""
    if kind == "smooth":
        return [sosfilt(butter(6, 0.15, output="sos"), s, 0) @ (1 + 1e-2 * np.eye(8)) for s in x]
    if kind == "repeated":
        return [s[:, [0, 0, 1, 1, 0, 0, 1, 2]] for s in x]
    return [s * {"tiny": 1e-20, "huge": 1e20, "mixed": 10.0 ** np.arange(-4, 4)}[kind] for s in x]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [3, 100], ids=["factors", "eigenbasis"])
@pytest.mark.parametrize("kind", ["smooth", "repeated", "tiny", "huge", "mixed"])
def test_inner_scores_of_single_precision_responses_equal_those_of_double(kind, channels, device):
    x, y, _ = planted([600] * 3, 8, channels, range(-3, 22))
    single = [(1e-14 * s).astype(np.float32) for s in y]
    options = {"fs": 100, "tmin": -0.03, "tmax": 0.21}
    fit = cross_validate(hard(kind, x), single, range(3), **options, device=device)
    exact = cross_validate(hard(kind, x), [s.astype(float) for s in single], range(3), **options)
    np.testing.assert_allclose(fit.curves, exact.curves, atol=2e-6)
    np.testing.assert_allclose(fit.rho, exact.rho, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [2, 50], ids=["factors", "eigenbasis"])
def test_single_precision_responses_choose_the_same_lambda_with_few_rows(channels, device):
    """Rounding that leaves the training rows' span is divided by lambda."""
    x, y, _ = planted([40] * 3, 8, channels)
    single = [(1e-13 * s).astype(np.float32) for s in y]
    fit = cross_validate(x, single, range(3), **WINDOW, device=device)
    exact = cross_validate(x, [s.astype(float) for s in single], range(3), **WINDOW)
    np.testing.assert_allclose(fit.curves, exact.curves, atol=1e-6)
    np.testing.assert_array_equal(fit.lambdas, exact.lambdas)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [2, 50], ids=["factors", "eigenbasis"])
def test_a_predictor_that_is_silent_in_training_scores_zero(channels, dtype):
    x, y, _ = planted([400] * 3, 2, channels)
    x, y = [0 * x[0], 0 * x[1], x[2]], [s.astype(dtype) for s in y]
    fit = cross_validate(x, y, range(3), **WINDOW)
    assert not fit.weights[2].any()
    assert not fit.rho.any()
