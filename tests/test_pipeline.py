"""Planted answers through all the stages, on simulated studies."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import mne
import numpy as np
import pytest
from builders import NO_AUDIO, TINY_MODEL, event, write_corpus, write_run, write_study

from heschl.core import paths
from heschl.formats.features import open_features
from heschl.formats.fits import open_fits
from heschl.formats.hdf5 import seal
from heschl.formats.soundtracks import open_soundtracks


def rho(source="baseline", predictor="baseline"):
    with open_fits(paths.fits(source)) as fits:
        return np.stack([fits.fit(predictor, listener).rho for listener in fits.channels])


def peak_lag(column=0):
    with open_fits(paths.fits("baseline")) as fits:
        return fits.lags[fits.trf("baseline", "01")[:, column].mean(1).argmax()]


def aligned(source):
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_features(paths.predictors(source), study.digest) as features,
    ):
        return features.values(source, 0)


@pytest.mark.parametrize(
    ("latency", "recorded_at", "fitted_at", "folds"),
    [(0.12, 250, 50, 4), (0.07, 600.615, 100, 2), (-0.0625, 128, 64, 7), (0.2, 1000, 100, 20)],
)
def test_a_planted_latency_comes_back(project, latency, recorded_at, fitted_at, folds):
    write_study(project.folder, latency, rate=recorded_at)
    project.set(NO_AUDIO | {"study.rate": fitted_at, "trf.folds": folds})
    project.fit()
    assert peak_lag() == pytest.approx(latency)
    assert rho().shape == (2, folds, 10)
    assert rho().mean() > 0.75


def test_a_planted_latency_comes_back_from_the_audio(project):
    write_study(project.folder, 0.124, noise=3)  # the cochlear filters take about 4 ms of it
    project.set({"study.rate": 100, "acoustics.baseline": {"bands": 1, "edges": False}})
    project.fit()
    assert peak_lag() == pytest.approx(0.12)


def test_unrelated_responses_score_about_zero(project):
    write_study(project.folder, None, listeners=["01", "02", "03", "04"])
    project.set(NO_AUDIO)
    project.fit()
    # 40 channels of 1,300 independent samples give a standard error of 0.0044.
    assert abs(rho().mean()) < 0.015


def test_a_response_to_repeats_cannot_be_memorised(project):
    """Every run holds the same noise, and a wide predictor could learn it by heart."""
    rng = np.random.default_rng(0)
    Path("arrays").mkdir()
    np.save("arrays/story.npy", rng.normal(size=(20 * 200, 30)))
    data = rng.normal(size=(10, 2500))
    for run in range(1, 5):
        write_run(Path("study"), data, 100, [event(2, 20, "story")], run=run)
    project.set(NO_AUDIO)
    project.fit()
    assert abs(rho().mean()) < 0.04


def test_scores_tables_and_figures(project, capsys):
    write_study(project.folder)
    write_corpus(Path("corpus"))
    project.set(
        {"arrays": {"true": NO_AUDIO["arrays"]["baseline"]}, "models": {"tiny": TINY_MODEL}}
    )
    scores = project.scores()

    layers = [f"tiny{twin}_layer1_magnitude_change" for twin in ("", "_untrained")]
    assert list(scores) == ["baseline", "true", *layers]
    assert scores["baseline"] == {"rho_cv": pytest.approx(rho().mean(), abs=1e-6)}
    gain = rho("true", "true") - rho()
    assert scores["true"]["delta_rho"] == pytest.approx(gain.mean(), abs=1e-6)
    assert scores["true"]["delta_rho"] > 0
    rows = list(csv.DictReader(Path("metrics/listeners.csv").read_text().splitlines()))
    (row,) = [r for r in rows if (r["predictor"], r["listener"]) == ("true", "sub-02")]
    assert float(row["delta_rho"]) == pytest.approx(gain[1].mean(), abs=1e-6)
    assert f"{scores['true']['delta_rho']:+.4f}" in capsys.readouterr().out
    figures = {path.stem for path in Path("metrics/figures/trf").glob("*.svg")}
    assert figures >= {"ranking", "map-sensors-rho_cv", "map-sensors-delta_rho", "trf-baseline"}


def test_the_audio_gain_changes_no_score_and_a_rerun_no_byte(project):
    write_corpus(Path("corpus"))
    project.set({"models": {"tiny": TINY_MODEL}, "acoustics.baseline.bands": 2})
    scores, files = [], []
    for gain in (0.003, 1, 1):
        write_study(project.folder, gain=gain)
        project.fit()
        scores.append([rho(), rho("tiny", "tiny_layer1_magnitude_change")])
        outputs = [*paths.CACHE.rglob("*.h5"), *Path("models").rglob("*.safetensors")]
        files.append({path: path.read_bytes() for path in outputs})
    np.testing.assert_allclose(scores[0], scores[1], atol=1e-4)
    assert files[1] == files[2]


def test_flat_channels_are_left_out_and_listed(project):
    write_study(project.folder)
    path = next(Path("study/sub-02").rglob("*.fif"))
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw["Cz", :] = 3e-6
    raw["Oz", : 12 * 250] = 0  # dead through the whole of the first fold
    raw.save(path, overwrite=True, verbose="error")
    project.set(NO_AUDIO)
    assert project.scores()["baseline"]["rho_cv"] > 0.75
    study = json.loads(Path("metrics/study.json").read_text())
    assert study["channels_left_out"] == {"sub-02": {"bad": [], "flat": ["Cz", "Oz"]}}


def test_scored_samples_do_not_depend_on_the_lags(project):
    write_study(project.folder)
    folds = []
    for tmin, tmax in ((0, 0.05), (-0.5, 2)):
        project.set(NO_AUDIO | {"trf.tmin": tmin, "trf.tmax": tmax})
        project.fit()
        with h5py.File(paths.fits("baseline")) as file:
            folds.append(file["listeners/01/folds/0"][()])
    np.testing.assert_array_equal(*folds)
    assert np.sum(folds[0] >= 0) == 16 * 50


def test_an_array_is_padded_with_its_own_silence(project):
    write_study(project.folder)
    project.set(NO_AUDIO)
    project.fit()
    before = aligned("baseline")
    for path in Path("arrays").iterdir():
        np.save(path, 7 * np.load(path) - 80)
    project.set({"arrays.baseline.silence": -80})
    project.fit()
    np.testing.assert_allclose(aligned("baseline"), before, atol=1e-5)
    scored = before[100:900]
    assert abs(scored.mean()) < 0.1
    assert scored.std() == pytest.approx(1, abs=0.1)


def test_fits_under_different_protocols_are_not_compared(project, refusal):
    write_study(project.folder)
    project.set(NO_AUDIO | {"arrays.other": NO_AUDIO["arrays"]["baseline"]})
    project.fit()
    project.set({"trf.tmax": 0.4})
    project.heschl("trf", "other")
    assert "trf.tmax changed from 0.3 to 0.4" in refusal("compare")
    shutil.rmtree(paths.PROVENANCE)  # as in a project of the first release
    assert "other.h5 was made with other lags, folds or lambdas" in refusal("compare")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((2, 3000)), "time is the first axis"),
        (np.ones(1500), "7.5 s at arrays.baseline.rate 200 Hz"),
        (np.ones(3025), "implies 201.667 Hz"),
        (np.full(3000, np.nan), "b.npy is NaN"),
        (np.ones((3000, 2)), "has 2 features"),
        (np.array([{}], object), "Save plain numbers"),
        ("a.npy", "have the same array"),
    ],
)
def test_bad_arrays_are_refused(project, refusal, array, message):
    write_study(project.folder)
    project.set(NO_AUDIO)
    project.heschl("data")
    np.save("arrays/b.npy", np.load(f"arrays/{array}") if isinstance(array, str) else array)
    assert message in refusal("extract", "baseline")


def test_damaged_and_newer_files_are_refused(project, refusal):
    write_study(project.folder)
    project.heschl("data")
    with h5py.File(paths.SOUNDTRACKS, "r+") as file:
        file.attrs["version"] = 99
    seal(paths.SOUNDTRACKS)
    shutil.rmtree(paths.PROVENANCE)  # its records would report the edit
    assert "Upgrade Heschl" in refusal("extract", "baseline")
    paths.SOUNDTRACKS.write_bytes(paths.SOUNDTRACKS.read_bytes()[:5000])
    assert "soundtracks.h5 is damaged" in refusal("extract", "baseline")


def test_sensors_that_share_a_place_are_drawn(project):
    write_study(project.folder)
    project.set(NO_AUDIO)
    project.heschl("data")
    with h5py.File(paths.RESPONSES, "r+") as file:
        for listener in file["listeners"].values():
            listener["positions"][1] = listener["positions"][0]
    seal(paths.RESPONSES)
    shutil.rmtree(paths.PROVENANCE)  # its records would report the edit
    for stage in ("extract", "align", "trf"):
        project.heschl(stage, "baseline")
    for stage in ("ceiling", "map", "compare"):
        project.heschl(stage)
    assert Path("metrics/figures/trf/map-sensors-rho_cv.svg").exists()
