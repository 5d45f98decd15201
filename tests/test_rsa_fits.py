from dataclasses import replace

import numpy as np
import pytest
import rsa_simulation as sim
from scipy.spatial.distance import pdist, squareform
from scipy.stats import binom, rankdata, spearmanr
from sklearn.metrics import davies_bouldin_score

from heschl.core.errors import InputError
from heschl.formats.epochs import Presentations
from heschl.rsa import maps, permutations, second_order
from heschl.rsa.glm import Design, ranks
from heschl.rsa.maps import fit_chunk
from heschl.rsa.presentation import covariates

PHONES = ["M", "N", "S", "Z", "SH", "P", "AA", "IY"]


def rdm(values, first):
    """Of (items, frames, columns)."""
    return pdist(values[:, first : first + sim.WINDOW].reshape(len(values), -1), "correlation")


def brain_rdm(group, patch, first):
    return np.mean([rdm(data[:, patch].transpose(0, 2, 1), first) for data in group], axis=0)


def regress(columns, y):
    design = np.column_stack([*columns, np.ones(len(y))])
    betas = np.linalg.lstsq(design, y)[0]
    return betas, y - design @ betas


def nuisance(states, first):
    acoustics = states.acoustics[:, first : first + sim.WINDOW].reshape(len(states.items), -1)
    return [rdm(states.acoustics, first), pdist(acoustics)]


@pytest.mark.parametrize("controlled", [False, True])
def test_the_glm_is_lstsq_and_its_null_is_literal_permutation(controlled, monkeypatch):
    monkeypatch.setattr(maps, "_BUFFER", 2 * 276)  # two patches at a time
    monkeypatch.setattr(permutations, "_BATCH", 3 * 8 * 276)
    rng = np.random.default_rng(0)
    states = sim.random_states(rng, PHONES, 24, 12)
    states.models["N"] += 3 * states.models["M"]
    group = [sim.noise(rng, 24, 16) + sim.drift(rng, 24, 16) for _ in range(2)]
    study = sim.Study(states, acoustics=controlled, presentation=controlled)
    patches, lags, chi = sim.PATCHES[::10], [1, 4], study.features.chi
    result = study.maps(group, lags, 7, patches=patches)

    order = [*covariates([sim.in_order(24)], 24)]
    for k, p in np.ndindex(len(lags), len(patches)):
        null, betas, squares = np.zeros((7, len(chi))), 0, np.zeros(3)
        for w, first in enumerate((0, 3, 6)):
            y = brain_rdm(group, patches[p], first + lags[k])
            others = (order + nuisance(states, first)) * controlled
            columns = [rdm(states.models[phone], first) for phone in PHONES] + others
            (beta, error), (_, rest) = regress(columns, y), regress(others, y)
            np.testing.assert_allclose(result.courses[k, w, :, p], chi @ beta[:8], atol=2e-5)
            betas += beta[:8] / 3
            squares += [y.var(), rest.var(), error.var()]
            for i, labels in enumerate(permutations.draw(24, 7, 0)):
                shuffled = squareform(squareform(rest)[labels][:, labels])
                null[i] += chi @ regress(columns, shuffled)[0][:8] / 3
        np.testing.assert_allclose(result.null[:, k, :, p], null, atol=2e-5)
        np.testing.assert_allclose(result.betas[k, :, p], betas, atol=2e-5)
        shares = result.by_covariates[k, p], result.by_models[k, p]
        np.testing.assert_allclose(shares, -np.diff(squares) / squares[0], atol=1e-5)


@pytest.mark.parametrize("controlled", [False, True])
def test_one_model_is_fitted_by_spearmans_rho(controlled):
    rng = np.random.default_rng(0)
    states, group = sim.random_states(rng, ["layer"], 20, 6), [sim.noise(rng, 20, 6)]
    sim.plant(rng, group[0], states.models["layer"] + states.acoustics, sim.PLACES[0], 0, 1)
    result = sim.Study(states, acoustics=controlled).maps(group, [0], 3)
    x, y = rdm(states.models["layer"], 0), brain_rdm(group, sim.PATCHES[4], 0)
    if controlled:
        others = [rankdata(each) for each in nuisance(states, 0)]
        expected = np.corrcoef([regress(others, rankdata(each))[1] for each in (x, y)])[0, 1]
    else:
        expected = spearmanr(x, y).statistic
        orders = permutations.draw(20, 3, 0)
        null = [spearmanr(x, squareform(squareform(y)[o][:, o])).statistic for o in orders]
        np.testing.assert_allclose(result.null[:, 0, 0, 4], null, atol=1e-5)
    assert result.fits[0, 0, 4] == pytest.approx(expected, abs=1e-5)
    assert expected > 0.15


def test_chunks_give_the_same_as_the_whole(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    study = sim.Study(sim.random_states(rng, PHONES, 20, 9), presentation=True)
    group = [sim.noise(rng, 20, 9) for _ in range(2)]
    group[0][3, :12] = 1

    whole = study.maps(group, [0], 5)
    monkeypatch.setattr("heschl.rsa.maps._BUFFER", 16 * 190)
    monkeypatch.setattr(
        "heschl.rsa.maps.fit_chunk", lambda *task: sizes.append(len(task[2])) or fit_chunk(*task)
    )
    split = study.maps(group, [0], 5)
    assert (sizes, whole.constant.any()) == ([16, 16, 16], True)
    for name, values in vars(whole).items():
        np.testing.assert_allclose(getattr(split, name), values, atol=1e-5, err_msg=name)


def test_inflation_is_that_of_each_model_regressed_on_the_rest():
    rng = np.random.default_rng(0)
    rdms, other = rng.normal(size=(3, 500)) + 2 * rng.normal(size=500), rng.normal(size=(1, 500))
    rdms[0] += 3 * other[0]
    expected = [
        rdms[i].var() / regress([*np.delete(rdms, i, 0), *other], rdms[i])[1].var()
        for i in range(3)
    ]
    np.testing.assert_allclose(Design("abc", rdms, other).inflation(np.eye(3)), expected)
    with pytest.raises(InputError, match="'b' is all but a sum"):
        Design("abc", rdms, np.stack([other[0], 2 * rdms[1] + other[0] + 1]))


def test_p_values_count_the_labels_as_they_are():
    observed = np.array([[[3.0, 0.5, np.nan], [100.0, -100.0, np.nan]]])
    null = np.array([[[[1.0, 1.0, np.nan], [100.0, 100.0, np.nan]]]]) * [[[[1]]], [[[-1]]], [[[0]]]]
    test = permutations.assess(observed, null)
    # The second feature's fit is the larger, but no larger than its own null.
    np.testing.assert_allclose(test.z[0, :, 0], [3 / np.sqrt(11 / 4), 1 / np.sqrt(3 / 4)])
    np.testing.assert_allclose(test.p_family_wise[0, :, 0], [0.25, 0.5])
    np.testing.assert_allclose(test.p_pooled[0], [[1 / 8, 4 / 8, np.nan], [3 / 8, 1, np.nan]])


def test_two_features_are_found_at_their_own_places_and_lags():
    rng, lags = np.random.default_rng(0), [0, 4, 8, 12, 16]
    states = sim.random_states(rng, PHONES, 40, 12)
    group = [sim.noise(rng, 40, 28) for _ in range(4)]
    planted = {"nasal": (0, 4), "sibilant": (1, 12)}
    for data in group:
        for feature, (place, lag) in planted.items():
            sim.plant(rng, data, sim.code_of(states, feature), sim.PLACES[place], lag, 0.7)
    study = sim.Study(states)
    test = study.test(group, lags, 199)
    for feature, (place, lag) in planted.items():
        f = study.features.names.index(feature)
        best, point = np.unravel_index(test.z[:, f].argmax(), test.z[:, f].shape)
        assert (lags[best], sim.PLACES[place][point]) == (lag, True)
        found = test.p_family_wise[:, f] <= 0.05
        assert found[best, sim.PLACES[place]].all()
        reached = [sim.PLACES[place][patch].any() for patch in sim.PATCHES]
        assert not found[:, np.logical_not(reached)].any()
        assert not found[np.abs(np.array(lags) - lag) > sim.WINDOW].any()
    assert test.p_family_wise[:, study.features.names.index("syllabic")].min() > 0.05


def rejections(study, brain, studies):
    """How many studies find anything: with the family-wise correction, and with the pooled."""
    tests = [study.test([brain()], [0, 2], 39, i, sim.PATCHES[::4]) for i in range(studies)]
    return np.sum([[t.p_family_wise.min() <= 0.05, t.p_pooled.min() <= 0.05] for t in tests], 0)


def test_null_studies_keep_the_family_wise_error_rate():
    rng = np.random.default_rng(0)
    study = sim.Study(sim.random_states(rng, PHONES, 24, 9), presentation=True)
    strict, pooled = rejections(study, lambda: sim.noise(rng, 24, 11), 400)
    low, high = binom.interval(0.99, 400, 0.05)
    assert low <= strict <= high
    assert pooled > 380


@pytest.mark.parametrize("alphabetical", [False, True])
def test_drift_and_overlap_under_a_shared_order_are_no_effect(alphabetical):
    rng = np.random.default_rng(0)
    states = sim.random_states(rng, PHONES, 48, 9)
    for phone in PHONES * alphabetical:  # words that follow each other begin alike
        states.models[phone] += np.repeat(sim.smooth(rng, 8, 9, 5), 6, axis=0)

    def brain():
        return sim.noise(rng, 48, 11) + sim.drift(rng, 48, 11)

    study = sim.Study(states, presentation=True, relabel="auto")
    assert study.shifted == alphabetical
    assert rejections(study, brain, 150)[0] <= binom.ppf(0.995, 150, 0.05)
    if alphabetical:
        assert rejections(sim.Study(states), brain, 20)[0] >= 18


def test_shifts_keep_neighbours_together():
    sequence = np.random.default_rng(0).permutation(9)
    orders = permutations.shifts(sequence, 100, 0)
    assert len({tuple(order) for order in [*orders, range(9)]}) == 18
    places = np.argsort(sequence)[orders[:, sequence]]
    assert set((np.diff(places) % 9).ravel()) == {1, 8}


def test_an_acoustic_brain_fits_models_that_follow_the_acoustics():
    rng = np.random.default_rng(0)
    states = sim.random_states(rng, ["layer"], 40, 9)
    states = replace(states, models={"layer": states.models["layer"] + states.acoustics})
    group = [sim.noise(rng, 40, 9) for _ in range(4)]
    for data in group:
        sim.plant(rng, data, states.acoustics, sim.PLACES[0], 0, 1)
    plain, partial = (sim.Study(states, acoustics=a).maps(group, [0], 39) for a in (False, True))
    assert permutations.assess(plain.fits, plain.null).p_family_wise.min() <= 0.05
    assert abs(partial.fits[0, 0, 4]) < plain.fits[0, 0, 4] / 5


def test_presentation_covariates_span_what_they_promise():
    rng, listeners, expected = np.random.default_rng(0), [], np.full((3, 2, 12, 12), np.nan)
    for i in range(2):
        item = rng.permutation(np.repeat(np.arange(i, 12), rng.integers(1, 4, 12 - i)))
        clock, run = np.cumsum(rng.uniform(0.3, 9, len(item))), np.arange(len(item)) // 10
        listeners.append(Presentations(item, run, clock, run, clock))
        for a, b in zip(*np.triu_indices(12, 1), strict=True):
            if a >= i:
                x, y = np.flatnonzero(item == a)[:, None], np.flatnonzero(item == b)
                gaps, runs = np.log(np.abs(clock[x] - clock[y])), run[x] == run[y]
                expected[:, i, a, b] = gaps.mean(), runs.mean(), 1 / len(x) + 1 / len(y)
    rows = covariates(listeners, 12)
    for wanted in np.nanmean(expected[:, :, *np.triu_indices(12, 1)], axis=1):
        assert np.abs(regress(rows, wanted)[1]).max() < 1e-9 < wanted.std()


def test_second_order_measures_are_those_of_the_ranked_rdms():
    rng, has = np.random.default_rng(0), np.arange(12) < 5
    rdms = rng.normal(size=(12, 300)) + 2 * rng.normal(size=(2, 300))[has.astype(int)]
    similarity = second_order.spearman_matrix(ranks(rdms.round(1)))  # with ties
    np.testing.assert_allclose(similarity, spearmanr(rdms.round(1).T).statistic, atol=1e-6)
    features = np.stack([has, np.arange(12) % 2 == 0, np.ones(12, bool)])
    found = second_order.structure(similarity[None], features)

    points = ranks(rdms.round(1)).astype(float)
    for f, own in enumerate(features[:2]):
        assert found.davies_bouldin[0, f] == pytest.approx(davies_bouldin_score(points, own), 1e-4)
        assert found.eta_squared[0, f] == pytest.approx(
            1 - regress([own], points)[1].var(0).sum() / points.var(0).sum(), 1e-4
        )
    assert found.eta_squared[0, 0] > 0.6 > 0.15 > found.eta_squared[0, 1]
    assert np.isnan(found.eta_squared[0, 2])
    plane, fidelity = second_order.scaling(similarity)
    apart = squareform(pdist(plane))
    assert apart[has][:, ~has].min() > apart[has][:, has].max()
    assert fidelity > 0.9
