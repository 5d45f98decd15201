"""Joint fits, controls, nulls and ceilings through the stages, on simulated studies."""

import json
import shutil
from pathlib import Path

import eelbrain
import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from builders import event, write_run
from reference import Explicit
from scipy.signal import lfilter
from test_docs import blocks
from test_ridge import WINDOW, planted

from heschl.ceiling import stage as ceiling
from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.params import Params
from heschl.formats.ceilings import read_ceilings
from heschl.formats.fits import open_fits
from heschl.formats.hdf5 import seal
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD, Clip, Soundtrack, open_soundtracks
from heschl.results import Results
from heschl.stats.partition import partition_variance
from heschl.stats.shifts import shift_test
from heschl.trf import batches, partition
from heschl.trf.boosting import Boosting
from heschl.trf.problem import Problem
from heschl.trf.shifts import Shifts
from heschl.trf.speech import running_speech

RATE, SECONDS, DELAY = 50, 40, 5


def write_story(project, listeners=2, runs=1, noise=2.0, changes=()):
    """A response of variance 2 to `baseline` and `true`, after 0.1 s. `useless` drives nothing."""
    rng, arrays = np.random.default_rng(0), {}
    for name in ("baseline", "true", "useless"):
        Path(name).mkdir()
        arrays[name] = lfilter([0.8], [1, -0.6], rng.normal(size=SECONDS * RATE))
        np.save(f"{name}/story.npy", arrays[name])
    signal = np.pad(arrays["baseline"] + arrays["true"], (3 * RATE + DELAY, 3 * RATE))
    for listener in range(1, listeners + 1):
        for run in range(1, runs + 1):
            data = 1e-6 * (signal + noise * rng.normal(size=(4, len(signal))))
            write_run(
                Path("study"), data, RATE, [event(3, SECONDS, "story")], f"{listener:02}", run
            )
    sources = {name: {"path": name, "rate": RATE, "silence": 0} for name in arrays}
    project.set({"study.audio": None, "study.highpass": None, "study.lowpass": None})
    project.set({"acoustics": {}, "arrays": sources, "trf.shifts": 0} | dict(changes))


def stored(source, reader, listener="01"):
    with open_fits(paths.fits(source)) as fits:
        return getattr(fits, reader)(source, listener)


def test_only_the_true_predictor_adds_to_the_baseline(project):
    write_story(project)
    project.fit()
    true = stored("true", "joint")
    assert true.unique_rho.mean() == pytest.approx((2 / 6) ** 0.5 - (1 / 6) ** 0.5, abs=0.03)
    np.testing.assert_allclose(
        true.rho - true.unique_rho, stored("baseline", "fit").rho, atol=1e-12
    )
    assert abs(stored("true", "shifted").unique_rho.mean()) < 0.003
    assert abs(stored("useless", "joint").unique_rho.mean()) < 0.003
    with open_fits(paths.fits("true")) as fits:
        peaks = fits.trf("true", "01", joint=True).mean(2).argmax(0)
        np.testing.assert_allclose(fits.lags[peaks], [0.1, 0.1])
        assert fits.null("true", "01") is None


@pytest.mark.parametrize("estimator", ["ridge", "boosting"])
def test_held_out_predictions_give_the_stored_scores(project, estimator):
    write_story(project, listeners=1, changes={"trf.estimator": estimator, "trf.tmax": 0.14})
    project.fit()
    results = Results()
    for joint, fit in ((False, stored("true", "fit")), (True, stored("true", "joint"))):
        (data,) = results.held_out("true", "01", joint)
        time = data["time"].x - LEAD
        speech = (time > 0.499) & (time < SECONDS - 0.001)
        for rows, expected in ((True, fit.rho), (speech, fit.speech_rho)):
            for fold, rho in enumerate(expected):
                part = data[rows & (data["fold"].x == fold)]
                found = np.corrcoef(part["response"].x.T, part["prediction"].x.T).diagonal(4)
                np.testing.assert_allclose(found, rho, atol=1e-6)
    assert fit.unique_rho.mean() > 0.1
    assert abs(stored("true", "shifted").unique_rho.mean()) < 0.01
    assert results.evoked("true", "01")[0].get_peak()[1] == pytest.approx(0.1)


def test_boosting_is_eelbrains_on_the_rows_that_ridge_uses():
    x, y, _ = planted([300] * 3, channels=2)
    problem = Problem(x, [y], range(3), **WINDOW)
    ((fit,),) = Boosting(problem).alone([slice(0, 2)], keep=[0])
    # With the lagged matrix as its predictors, Eelbrain's two partitions are our inner folds.
    z, spread = Explicit(x, y, range(3), range(-3, 9)).z[300:], np.concatenate(x[1:]).std(0)
    target, time = np.concatenate(y[1:]), eelbrain.UTS(0, 1, 600)
    left, right = (
        eelbrain.NDVar(np.ascontiguousarray(v.T), (eelbrain.Scalar(name, range(v.shape[1])), time))
        for name, v in (
            ("channel", (target - target.mean(0)) / target.std(0)),
            ("weight", (z - z.mean(0)) / np.tile(spread, 12)),
        )
    )
    steps = eelbrain.boosting(left, right, 0, 1, scale_data=False, partitions=2).h.x
    expected = steps.reshape(2, 12, 2).transpose(1, 2, 0) * target.std(0) / spread[:, None]
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(fit.weights[0], expected, atol=1e-9)


def test_one_listener_gets_a_null_by_default(project):
    write_story(project, listeners=1, changes={"trf.shifts": 19, "regions": {"all": "eeg"}})
    scores = project.scores()
    names = ("true", "useless")
    observed = [stored(name, "joint").unique_rho.mean() for name in names]
    p = shift_test(observed, np.transpose([stored(name, "null").mean(1) for name in names])).p
    assert p[0] == 0.05
    assert p[1] > 0.05
    assert [scores[name]["p"] for name in names] == pytest.approx(p)
    assert scores["true"]["ci_low"] is None
    assert (
        json.loads(Path("metrics/regions.json").read_text())["sensors"]["all"]["true"]["p"] == 0.05
    )
    by_channel = pd.read_csv("metrics/figures/trf/map-sensors.csv").groupby("predictor")["p"]
    assert by_channel.max()["true"] == 0.05 < by_channel.min()["useless"]
    null = stored("baseline", "null")
    assert len(np.unique(null, axis=0)) == 19
    assert np.abs(null).max() < 0.1
    assert np.all(shift_test(stored("baseline", "fit").rho.mean(0), null).p == 0.05)
    control = stored("true", "shifted").unique_rho.mean(0)
    np.testing.assert_array_equal(stored("true", "null")[0], control)


def test_batches_change_no_number_and_the_null_trf_is_the_shifted_fit(project, monkeypatch):
    write_story(project, listeners=5, changes={"trf.shifts": 3, "trf.lambdas": [0.1]})
    project.fit()

    def numbers():
        with open_fits(paths.fits("baseline")) as fits:
            trfs = fits.null_trfs("baseline")[1] * 1e6
        scores = [stored("true", kind, "05").rho for kind in ("fit", "joint", "shifted")]
        return [trfs, stored("baseline", "null", "05"), stored("true", "trf") * 1e6, *scores]

    together = numbers()
    assert stored("true", "null") is None  # five listeners are enough for sign flips
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    monkeypatch.setattr(batches, "_TOGETHER", 1)
    for source in ("baseline", "true"):
        project.heschl("trf", source)
    for apart, expected in zip(numbers(), together, strict=True):
        np.testing.assert_allclose(apart, expected, atol=1e-6)

    with open_soundtracks(paths.SOUNDTRACKS) as sounds:
        (track,) = sounds.tracks
    values = np.pad(np.load("baseline/story.npy"), (100, 75))[:, None]
    scored = track.scored(RATE)
    x = Shifts([track], RATE, 21, 3).apply(lambda _: values / values[scored].std(), 0, 2)
    with open_responses(paths.RESPONSES) as responses:
        y = np.mean([responses.data(each.name, 0) for each in responses.listeners], 0) * 1e6
    data = Explicit([x], [y], [0], range(-5, 16))
    value = 0.1 * data.z[scored].var(0).mean() * scored.sum()
    np.testing.assert_allclose(together[0][2], data.score(scored, scored, value)[1], atol=2e-3)


def test_variance_is_partitioned_whichever_is_named_first(project):
    write_story(project, listeners=1)
    project.fit()
    pairs = {"a": ("true", "baseline"), "b": ("baseline", "true"), "c": ("true", "usless")}
    entries = {name: {"first": a, "second": b} for name, (a, b) in pairs.items()}
    project.set({"partitions": entries})
    parts = []
    for name in "ab":
        partition.run(Params(), name)
        with open_fits(paths.partition(name)) as fits:
            assert fits.pair == pairs[name]
            parts.append(partition_variance(*fits.partition("01")))
    np.testing.assert_allclose(parts[0].first, parts[1].second, atol=1e-9)
    means = [part.mean() for part in (parts[0].first, parts[0].second, parts[0].shared)]
    np.testing.assert_allclose(means, [1 / 6, 1 / 6, 0], atol=0.04)
    with pytest.raises(InputError, match=r"partitions.c.second is 'usless'.*mean 'useless'"):
        partition.run(Params(), "c")


@pytest.mark.parametrize(
    ("listeners", "runs", "method"), [(1, 3, "repeats"), (3, 1, "listeners"), (1, 1, "none")]
)
def test_the_ceiling_is_what_the_true_signal_scores(project, listeners, runs, method):
    write_story(project, listeners, runs)
    project.heschl("data")
    ceiling.run(Params())
    with open_responses(paths.RESPONSES) as responses:
        result = read_ceilings(paths.CEILINGS, responses.digest)["01"]
    assert result.method == method
    if method == "none":
        assert result.channels == []
        assert result.statement.startswith("There is no noise ceiling")
    else:
        assert result.coverage == 1
        np.testing.assert_allclose(result.rho, [(2 / 6) ** 0.5] * 4, atol=0.04)


def report(project):
    """Run what follows the data stage, and return the page."""
    for stage in ("extract", "align", "trf"):
        for source in project.params["arrays"]:
            project.heschl(stage, source)
    for stage in ("ceiling", "map", "compare", "report"):
        project.heschl(stage)
    return paths.REPORT.read_text(encoding="utf-8")


def test_electrodes_of_different_heads_are_not_pooled(project):
    write_story(project)
    project.heschl("data")
    with h5py.File(paths.RESPONSES, "r+") as file:
        for listener in file["listeners"].values():
            listener["types"][:] = ["seeg"] * 4
    seal(paths.RESPONSES)
    shutil.rmtree(paths.PROVENANCE)  # its records would report the edit
    page = report(project)
    with pytest.raises(InputError, match="share no channel"):
        Results().dataset("true")
    assert "They are not tested" in page
    assert "There is no noise ceiling" in page


@pytest.mark.parametrize("estimator", ["ridge", "boosting"])
def test_listeners_with_other_channels_of_two_types_reach_the_report(project, estimator):
    write_story(project, listeners=6, changes={"trf.estimator": estimator, "trf.tmax": 0.14})
    table = next(Path("study/sub-02").rglob("*_channels.tsv"))
    table.write_text(table.read_text().replace("good", "bad", 1))
    project.heschl("data")
    with h5py.File(paths.RESPONSES, "r+") as file:
        for listener in file["listeners"].values():
            listener["types"][:] = ["mag", "mag", "grad", "grad"][-len(listener["types"]) :]
    seal(paths.RESPONSES)
    shutil.rmtree(paths.PROVENANCE)  # its records would report the edit
    page = report(project)
    assert estimator in page
    assert "3 to 4 channels" in page
    scores = json.loads(Path("metrics/scores.json").read_text())
    assert scores["true"]["p"] <= 0.05 < scores["useless"]["p"]


def track(*clips):
    return Soundtrack(tuple(Clip(key, key, LEAD + at, length) for key, at, length in clips), ())


def numbered(tracks):
    """Features that say which soundtrack and sample they came from."""
    return lambda n: np.c_[np.full(tracks[n].length(RATE), n), np.arange(tracks[n].length(RATE))]


def test_a_shift_moves_scored_samples_beyond_the_window_and_loses_none():
    tracks = [track(("a", 0, 5), ("b", 8, 5)), track(("c", 0, 7))]
    shifts, values = Shifts(tracks, RATE, 56, 60), numbered(tracks)
    for n, scored in enumerate(each.scored(RATE) for each in tracks):
        for shift in range(30):
            moved, own = shifts.apply(values, n, shift), values(n)
            np.testing.assert_array_equal(moved[~scored], own[~scored])
            np.testing.assert_array_equal(np.sort(moved[scored], 0), own[scored])
            assert np.abs(moved - own)[scored, 1].min() >= 56


def test_single_words_get_the_features_of_other_words():
    tracks = [track((str(n), 0, 0.4 + n / 100)) for n in range(20)]
    shifts, values = Shifts(tracks, RATE, 56, 60), numbered(tracks)
    for n, each in enumerate(tracks):
        assert n not in shifts.apply(values, n, 0)[each.scored(RATE), 0]
    with pytest.raises(InputError, match="too little to shift"):
        Shifts(tracks[:1], RATE, 56, 1)


def test_no_shift_lays_a_passage_on_its_repeat():
    tracks = [track(*[("a", 10 * n, 9) for n in range(3)])]
    shifts, rows = Shifts(tracks, RATE, 56, 60), np.flatnonzero(tracks[0].scored(RATE))
    for shift in range(60):
        distance = (rows - shifts.apply(numbered(tracks), 0, shift)[rows, 1]) % 500
        assert np.minimum(distance, 500 - distance).min() >= 56


def test_pauses_inside_the_audio_are_not_speech_and_isolated_words_leave_none(project):
    rng = np.random.default_rng(0)
    audio = rng.normal(0, 0.05, 10 * 8000)
    audio[3 * 8000 : 4 * 8000] = audio[6 * 8000 : 6 * 8000 + 800] = 0
    Path("study/stimuli").mkdir(parents=True)
    soundfile.write("study/stimuli/story.wav", audio, 8000)
    words = [event(2 + n, 0.55, f"{n}.wav") for n in range(12)]
    for n in range(12):
        soundfile.write(f"study/stimuli/{n}.wav", rng.normal(0, 0.05, 4400), 8000)
    for listener, events in (("01", [event(2, 10, "story.wav")]), ("02", words)):
        write_run(Path("study"), 1e-6 * rng.normal(size=(4, 1800)), 100, events, listener)
    project.set({"acoustics.baseline.bands": 1, "trf.shifts": 0})
    project.fit()
    with open_soundtracks(paths.SOUNDTRACKS) as sounds:
        story = next(n for n, each in enumerate(sounds.tracks) if len(each.clips) == 1)
        changes = np.flatnonzero(np.diff(running_speech(sounds, story, RATE, True))) + 1
    np.testing.assert_allclose(changes / RATE - LEAD, [0.5, 3, 4.5, 10])
    assert stored("baseline", "fit", "01").speech_rho.shape == (4, 4)
    assert stored("baseline", "fit", "02").speech_rho is None


def test_the_examples_in_the_docs(project):
    write_story(project)
    project.fit()
    names = {}
    for example in blocks("python.md", "python"):
        exec(example.replace("lstm_layer1_pca", "true"), names)
    assert names["fit"].unique_rho.mean() > 0.1
    scores = names["scores"].sub("(predictor == 'true') & (listener == '02')")
    assert scores["unique_rho"][0] == pytest.approx(stored("true", "joint", "02").unique_rho.mean())
    assert names["data"]["trf"].mean(("case", "feature", "sensor")).argmax() == pytest.approx(0.1)
    with pytest.raises(InputError, match="Did you mean 'true'"):
        names["results"].trf("ture", "01")
