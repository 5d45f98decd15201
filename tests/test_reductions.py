import json
from pathlib import Path

import h5py
import numpy as np
import torch
from builders import TINY_MODEL, write_corpus, write_study
from sklearn.decomposition import PCA

from heschl.core import paths
from heschl.extract.reductions import FITTED, Sums, build
from heschl.extract.settings import LayerSettings
from heschl.nets import recogniser


def reduce(kind, hidden, previous=None, **settings):
    hidden = torch.tensor(hidden, dtype=torch.float32)
    sums = Sums(hidden.shape[1])
    for chunk in hidden.split(130):
        sums.add(FITTED.get(kind, torch.abs)(chunk))
    reduction = build(kind, hidden.shape[1], sums, LayerSettings(**settings))
    return reduction.apply(
        hidden, hidden[:1] if previous is None else torch.tensor(previous)
    ).numpy()


def test_magnitude_and_change():
    assert reduce("magnitude_change", [[1, -2], [-3, 1]], [[0.5, 4]]).tolist() == [[3, 0.5], [4, 2]]


def test_pca_is_scikit_learns():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6)) + 3
    expected = PCA(3).fit_transform(hidden)
    np.testing.assert_allclose(reduce("pca", hidden, components=3), expected, atol=1e-4)


def test_moments_are_precise_beside_a_large_mean():
    hidden = torch.tensor(np.random.default_rng(0).normal(size=(900, 3)) * [1, 1e-2, 0] + 1000.1)
    sums, other = Sums(3), Sums(3)
    for each, chunk in zip([sums, sums, other], hidden.float().split([500, 0, 400]), strict=True):
        each.add(chunk)
    sums.merge(other)
    expected = np.cov(hidden.float().double().T, bias=True)
    np.testing.assert_allclose(sums.covariance(), expected, rtol=1e-5, atol=1e-8)


def test_kmeans_finds_planted_groups_whatever_their_units_sign_and_scale():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(30) % 3)
    hidden = rng.normal(size=(600, 3))[:, groups] + 0.1 * rng.normal(size=(600, 30))
    hidden *= rng.choice([-10, 0.1, 1], 30)
    expected = np.stack([np.abs(hidden[:, groups == g]).mean(1) for g in range(3)], axis=1)
    magnitudes = reduce("kmeans", hidden, clusters=3)[:, :3]
    order = [np.argsort(values[0]) for values in (magnitudes, expected)]
    np.testing.assert_allclose(magnitudes[:, order[0]], expected[:, order[1]], rtol=1e-4)


def test_a_random_projection_is_linear_and_the_same_every_time():
    hidden = np.random.default_rng(0).normal(size=(50, 12))
    basis = reduce("random", np.eye(12), components=4)
    assert np.linalg.matrix_rank(basis) == 4
    np.testing.assert_allclose(reduce("random", hidden, components=4), hidden @ basis, atol=1e-5)


def test_all_reductions_come_from_the_same_states_in_any_chunks(project, monkeypatch):
    write_study(project.folder, listeners=["01"])
    write_corpus(Path("corpus"))
    kinds = ["magnitude_change", "kmeans", "pca", "random", "none"]
    project.set({"models": {"m": TINY_MODEL}, "models.m.extract.reductions": kinds})
    project.set({"models.m.seeds": [3, 4], "models.m.extract.untrained_twin": False})
    project.heschl("data")
    assert set(project.train("m")) == {"wer", "loss", "seed3", "seed4"}

    results = []
    for chunk in (1000, 170):
        monkeypatch.setattr(recogniser, "_CHUNK", chunk)
        project.heschl("extract", "m")
        with h5py.File(paths.features("m")) as file:
            assert len(file) == 2 * len(kinds)
            assert json.loads(file["m_seed3_layer1_pca"].attrs["definition"])["look_ahead"] == 0
            results.append({k: file[f"m_seed4_layer1_{k}/values/1"][()] for k in kinds})
    for kind in kinds:
        np.testing.assert_allclose(results[0][kind], results[1][kind], atol=1e-3)
    expected = reduce("magnitude_change", results[0]["none"])
    np.testing.assert_allclose(results[1]["magnitude_change"], expected, atol=1e-4)
