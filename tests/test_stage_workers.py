"""The stages before the fits give the same files wherever their tasks run."""

from pathlib import Path

import numpy as np
import pytest
from builders import TINY_MODEL, event, write_corpus, write_encoder, write_run, write_study

from heschl.core import paths
from heschl.extract import layers
from heschl.formats.features import open_features
from heschl.formats.memo import Memo
from heschl.formats.soundtracks import open_soundtracks

SOURCES = ("baseline", "m", "hub")


@pytest.fixture
def trained(project):
    write_study(project.folder)
    write_corpus(Path("corpus"))
    project.set({"models": {"m": TINY_MODEL}, "models.m.extract.reductions": ["pca", "kmeans"]})
    project.train("m")
    return project


def test_threads_and_dask_write_the_same_bytes(trained, monkeypatch):
    write_encoder(Path("tiny"))
    trained.set({"pretrained_local": {"hub": {"path": "tiny", "window": 0.5, "stride": 0.5}}})
    monkeypatch.setattr(layers, "_SHARE", 1)
    results = []
    for threads, cluster in (("1", ""), ("2", ""), ("2", "local:2")):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        monkeypatch.setenv("HESCHL_CLUSTER", cluster)
        trained.heschl("data")
        for source in SOURCES:
            trained.heschl("extract", source)
        results.append([p.read_bytes() for p in (paths.RESPONSES, *map(paths.features, SOURCES))])
    for other in results[1:]:
        assert [a == b for a, b in zip(results[0], other, strict=True)] == [True] * 4


def test_reductions_are_fitted_to_the_soundtracks_of_all_tasks(trained, monkeypatch):
    trained.heschl("data")
    results = []
    for share in (1, 1000):
        monkeypatch.setattr(layers, "_SHARE", share)
        trained.heschl("extract", "m")
        with (
            open_soundtracks(paths.SOUNDTRACKS) as study,
            open_features(paths.features("m"), study.digest) as features,
        ):
            assert len(layers._shares(study.tracks)) == (2 if share == 1 else 1)
            results.append(features.values("m_layer1_pca", 1))
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_clip_that_recurs_is_rendered_at_each_rate_and_length(project):
    write_study(project.folder, listeners=())
    data = np.random.default_rng(0).normal(size=(2, 6000))
    events = [event(1, 6, "a.wav"), event(8, 3, "a.wav"), event(12, 6, "a.wav")]
    write_run(project.folder / "study", data, 200, events)
    project.set({"study.playback": "duration"})
    project.heschl("data")
    with open_soundtracks(paths.SOUNDTRACKS) as study:
        (track,) = study.tracks
        low, high = study.render(track, 8000), study.render(track, 16000)
    np.testing.assert_allclose(high[::2], low, atol=2e-3)
    first, second, third = (low[round(clip.onset * 8000) :][:32000] for clip in track.clips)
    np.testing.assert_array_equal(first, third)
    np.testing.assert_array_equal(second, first * (np.arange(32000) < 24000))
    assert first[24000:].any()


def test_a_memo_keeps_only_what_fits():
    memo, made = Memo(100), []
    for key in "abab":
        memo.get(key, lambda key=key: made.append(key) or np.zeros(10))
    assert made == ["a", "b", "b"]
