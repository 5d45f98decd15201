"""A project that commit 5e10eb9 stored opens whole, and its settings still run.

The archive holds a simulated study of two listeners, its settings and pipeline, a file of every
HDF5 format at version 1, two checkpoints, and the metrics that were computed from them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, write_corpus
from ruamel.yaml import YAML

from heschl.core import paths
from heschl.formats.corpus import open_corpus
from heschl.formats.epochs import open_epochs
from heschl.formats.features import open_features
from heschl.formats.states import read_states
from heschl.results import Results


def read_scores():
    scores = json.loads(Path("metrics/scores.json").read_bytes())
    return {(name, key): value for name, row in scores.items() for key, value in row.items()}


@pytest.fixture
def released(project):
    shutil.unpack_archive(ROOT / "tests/fixtures/project-format-1.tar.xz", project.folder)
    project.params = YAML(typ="safe").load(Path("params.yaml"))
    project.heschl("init", "--update")
    return project


def test_results_give_the_stored_scores(released):
    results, expected = Results(), read_scores()
    scores = results.scores()
    assert set(results.predictors) == {name for name, _ in expected}
    for name in results.predictors:
        actual = scores["rho_cv"].x[scores["predictor"] == name].mean()
        assert actual == pytest.approx(expected[name, "rho_cv"], abs=1e-7)
    (segment,) = results.held_out("lexical", "01", joint=True)
    assert np.corrcoef(segment["response"].x[:, 0], segment["prediction"].x[:, 0])[0, 1] > 0.8


def test_stored_fits_maps_and_ceilings_give_the_stored_metrics(released):
    expected = read_scores(), Path("metrics/contrasts.json").read_bytes()
    released.heschl("compare")
    assert (read_scores(), Path("metrics/contrasts.json").read_bytes()) == expected


@pytest.mark.parametrize("source", ["tiny", "lexical"])
def test_stored_checkpoints_audio_and_annotations_give_the_stored_features(released, source):
    def read_features():
        with open_epochs(paths.epochs("words")) as epochs:
            soundtracks_digest = epochs.header.soundtracks
        with open_features(paths.features(source), soundtracks_digest) as features:
            return np.hstack([features.values(item.name, 0) for item in features.sets])

    expected = read_features()
    paths.features(source).unlink()
    released.heschl("extract", source)
    np.testing.assert_allclose(read_features(), expected, atol=1e-4)


def test_stored_corpus_space_epochs_and_states_open(released):
    with open_corpus(paths.corpus("default")) as corpus:
        assert {clip.text for clip in corpus} == {"up", "down", "null", "high"}
    with open_epochs(paths.epochs("words")) as epochs:
        assert epochs.data("02", slice(None)).shape == (10, 20, 5)
        assert read_states(paths.states("words"), epochs.digest).models["tiny"].shape == (20, 6, 4)
    paths.maps("volume").unlink()
    released.heschl("map", "volume")
    assert paths.maps("volume").exists()


def test_stored_settings_give_the_stored_baseline(released):
    expected = read_scores()["baseline", "rho_cv"]
    shutil.rmtree(paths.CACHE)
    write_corpus(Path("corpus"), takes=3)
    assert released.scores()["baseline"]["rho_cv"] == pytest.approx(expected, abs=1e-5)
