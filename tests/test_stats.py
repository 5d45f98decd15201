"""The statistics, on simulated arrays."""

import runpy

import eelbrain
import numpy as np
import pytest
from builders import ROOT
from scipy import stats

from heschl.core.errors import InputError
from heschl.stats.listeners import (
    best_by_inner_folds,
    best_without_own_data,
    confidence_interval,
    sign_flip_test,
)
from heschl.stats.maps import map_test
from heschl.stats.partition import partition_variance
from heschl.stats.shifts import shift_test


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_intervals_are_students():
    values = normal(7, 3)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    np.testing.assert_allclose(confidence_interval(values, 0.9), expected)
    assert np.isnan(confidence_interval(values[:1])).all()


def test_sign_flips_equal_scipys_enumeration():
    values = normal(8, 3) + np.array([1.2, 0.4, -0.5])
    result = sign_flip_test(values)

    def largest(signs):
        return stats.ttest_1samp(np.sign(signs)[:, None] * values, 0).statistic.max()

    null = stats.permutation_test([np.ones(8)], largest, permutation_type="samples")
    t = stats.ttest_1samp(values, 0).statistic
    np.testing.assert_allclose(result.statistic, t)
    np.testing.assert_allclose(result.p, [np.mean(null.null_distribution >= v - 1e-9) for v in t])
    alone = stats.permutation_test(
        [values], np.mean, permutation_type="samples", alternative="greater"
    )
    np.testing.assert_allclose(result.p_uncorrected, alone.pvalue)


def test_zero_constant_and_negative_differences():
    values = np.tile([0, 1e-17, 0.01, -0.01], (6, 1))
    np.testing.assert_allclose(sign_flip_test(values).p_uncorrected, [1, 1, 1 / 64, 1])
    np.testing.assert_allclose(sign_flip_test(values).p, [1, 1, 2 / 64, 1])


def test_many_listeners_get_seeded_flips_and_never_a_p_of_zero():
    values = normal(30, 2) + np.array([3, 0.2])
    first, again = (sign_flip_test(values, permutations=2000).p for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first[0] == pytest.approx(1 / 2000)


def test_the_shift_test_is_exact_whatever_the_widths_of_the_nulls():
    values = normal(20, 3) * [1e-4, 1, 50]
    hits = [shift_test(values[i], np.delete(values, i, 0)).p.min() <= 0.0501 for i in range(20)]
    assert sum(hits) == 1
    result = shift_test([1e-2, 0, 0, 0], np.c_[values[1:], np.zeros(19)])
    assert result.p[0] == pytest.approx(0.05)
    assert result.p_uncorrected[3] == 1


def test_a_p_of_one_in_twenty_is_not_above_five_per_cent():
    assert shift_test([9], normal(19, 1)).p[0] <= 0.05


def test_the_best_layer_is_not_chosen_by_its_own_score():
    chosen, scores = best_without_own_data([[9, 1], [0, 2], [0, 3]])
    assert (chosen.tolist(), scores.tolist()) == ([1, 0, 0], [1, 0, 0])
    chosen, scores = best_by_inner_folds([[1, 0], [0, 1]], [[2, 7], [8, 3]])
    assert (chosen.tolist(), scores.tolist()) == ([0, 1], [2, 3])


def test_variance_is_partitioned():
    parts = partition_variance([0.3**0.5, -0.1], [0.5**0.5, 0.2], [0.6**0.5, 0.2])
    np.testing.assert_allclose(
        [parts.first, parts.second, parts.shared], [[0.1, 0], [0.3, 0.05], [0.2, -0.01]]
    )


@pytest.mark.parametrize(("method", "tail"), [("tfce", 1), ("cluster", 1), ("cluster", 0)])
def test_maps_equal_eelbrains_test(method, tail, monkeypatch):
    monkeypatch.setitem(eelbrain._config.CONFIG, "n_workers", 0)
    values = normal(6, 5, 8)
    values[:, [0, 3], 2:5] += 2
    edges = np.array([[0, 3], [1, 2], [2, 4]])
    points = eelbrain.Categorial("point", list("abcde"), edges)
    data = eelbrain.NDVar(values, ("case", points, eelbrain.UTS(0, 1, 8)))
    option = {"tfce": True} if method == "tfce" else {"pmin": 0.05}
    theirs = eelbrain.testnd.TTestOneSample(data, tail=tail, samples=64, **option)
    ours = map_test(values, [[3, 0], [0, 3], [1, 1], [2, 1], [2, 4]], method=method, tail=tail)
    np.testing.assert_allclose(ours.t, theirs.t.x)
    # Eelbrain leaves the observed signs out of the 64 patterns.
    np.testing.assert_allclose(ours.p, theirs.p.x, atol=2.01 / 64)
    assert ours.p[0, 3] < 0.05


@pytest.mark.parametrize("method", ["tfce", "cluster"])
def test_maps_allow_for_missing_and_constant_points(method):
    values = normal(8, 12)
    values -= values.mean(0)
    values[:, :4] += 4
    values[0, 1] = values[1:, 8] = np.nan
    values[:, 10] = 0
    result = map_test(values, [[i, i + 1] for i in range(11)], method=method)
    assert result.t[1] == pytest.approx(stats.ttest_1samp(values[1:, 1], 0).statistic)
    assert np.isnan(result.p[8])
    assert np.flatnonzero(result.p < 0.05).tolist() == [0, 1, 2, 3]
    assert map_test(np.ones((5, 1, 3)), method=method).p.max() == 1 / 32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sign_flip_test([[1, np.nan], [1, 2]]), "finite numbers"),
        (lambda: sign_flip_test([[1, 2]]), "one listener"),
        (lambda: shift_test([1], np.ones((9, 2))), "1 columns"),
        (lambda: map_test(np.ones((3, 2)), [[0, 2]]), "from 0 to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_calibration_in_brief():
    benchmark = runpy.run_path(ROOT / "benchmarks/calibration.py")
    study = benchmark["study"]
    false = [study(seed, null).min() <= 0.05 for null in benchmark["NULLS"] for seed in range(8)]
    assert sum(false) <= 3  # more has a chance of 3% at a true rate of 5%
    assert all(study(seed, "linear", effect=0.3)[0] <= 0.05 for seed in range(3))
