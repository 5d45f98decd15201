"""Unannotated artefacts are masked and listed, and ordinary signals are not."""

import json
from pathlib import Path

import h5py
import mne
import numpy as np
import pytest
from builders import NO_AUDIO, bumps, event, write_run, write_study
from scipy.signal import fftconvolve

from heschl.core import paths
from heschl.core.files import write_table
from heschl.formats.hdf5 import seal
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD
from heschl.study.blocks import BlockReader
from heschl.study.plan import plan
from heschl.study.scan import scan_run
from heschl.study.settings import StudySettings

SAMPLING_RATE = 256
TIMES = np.arange(40 * SAMPLING_RATE) / SAMPLING_RATE
EVENTS = [event(5, 30, "a")]
BACKGROUNDS = {
    "none": 0 * TIMES,
    "offset": 1e5 + 0 * TIMES,
    "linear_drift": 1e4 * TIMES,
    "slow_drift": 1e4 * np.sin(2 * np.pi * 0.01 * TIMES),
    "hum_50": 1e3 * np.sin(2 * np.pi * 50.05 * TIMES) + 300 * np.sin(2 * np.pi * 100.1 * TIMES),
    "hum_60": 1e3 * np.sin(2 * np.pi * 59.9 * TIMES),
}


def create_noise(seed=0):
    return np.random.default_rng(seed).normal(size=(4, len(TIMES)))


def select_samples(start, stop):
    return slice(round(start * SAMPLING_RATE), round(stop * SAMPLING_RATE))


def list_artefacts(study):
    return [
        artefact
        for listener in plan(study).listeners
        for run in listener.runs
        for artefact in scan_run(
            BlockReader(run.recording, listener.channels), run, study, False
        ).artefacts
    ]


def detect_in_run(data, sampling_rate=SAMPLING_RATE, events=EVENTS, **settings):
    write_run(Path("study"), 1e-6 * data, sampling_rate, events)
    return list_artefacts(StudySettings(root="study", audio=None, **settings))


def assert_covers(artefacts, start, stop):
    (artefact,) = artefacts
    assert start - 0.5 < artefact.onset <= start
    assert stop <= artefact.onset + artefact.duration < stop + 0.5


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("kind", ["burst", "long_burst", "step", "saturation", "spike", "none"])
def test_artefact_is_found_under_background(project, kind, background):
    data = create_noise() + BACKGROUNDS[background]
    stop = 20.03 + {"burst": 0.2, "long_burst": 8, "saturation": 4}.get(kind, 0)
    samples = select_samples(20.03, stop)
    if kind == "none":
        assert detect_in_run(data) == []
        return
    if kind == "step":
        data[1, samples.start :] += 200
    elif kind == "saturation":
        data[1, samples] = 2 * np.abs(data).max() + 200
    elif kind == "spike":
        data[1, samples.start] += 1e3
    else:
        data[1, samples] += 200 * create_noise(1)[1, samples]
    artefacts = detect_in_run(data)
    assert_covers(artefacts, 20.03, stop)
    assert artefacts[0].channels == ["Cz"]


@pytest.mark.parametrize(("start", "stop"), [(0, 0.05), (4.5, 4.9), (8, 28), (39.97, 40)])
def test_burst_is_found_at_any_position(project, start, stop):
    data = create_noise()
    data[:, select_samples(start, stop)] *= 1e4
    artefacts = detect_in_run(data)
    assert_covers(artefacts, start, stop)
    assert artefacts[0].channels == ["Fz", "Cz", "Pz", "Oz"]


def test_burst_above_the_pass_band_is_found(project):
    data = create_noise()
    data[2] += 1e4 * np.sin(2 * np.pi * 90 * TIMES) * bumps(TIMES, np.array([12]), 0.05)
    assert_covers(detect_in_run(data), 11.85, 12.15)


def test_saturation_without_a_gross_step_is_found(project):
    data = create_noise()
    data[0, select_samples(10, 32)] = 15
    assert_covers(detect_in_run(data), 10.1, 31.9)


def test_threshold_setting_controls_masking(project):
    data = create_noise()
    data[:, select_samples(10, 11)] *= 200
    assert detect_in_run(data)
    assert not detect_in_run(data, artefact_threshold=1000)
    assert not detect_in_run(data, artefact_threshold=None)


@pytest.mark.parametrize(
    "kind", ["blinks", "impulse", "sparse_pulses", "dense_pulses", "spike_train", "nearly_dead"]
)
def test_ordinary_signal_is_not_masked(project, kind):
    generator, data = np.random.default_rng(0), np.zeros((4, len(TIMES)))
    if kind == "blinks":
        data = create_noise() + 30 * bumps(TIMES, np.array([9, 17.3, 30]), 0.06)
    elif kind == "impulse":
        data[:, 3000] = 1
    elif kind == "sparse_pulses":
        data += bumps(TIMES, np.array([6, 11.1, 17, 23.2, 31]), 0.02)
    elif kind == "dense_pulses":  # with rounding errors in the silence
        data[:, generator.integers(5 * SAMPLING_RATE, 35 * SAMPLING_RATE, 90)] = 1
        data = fftconvolve(data, np.hanning(25)[None], "same")
    elif kind == "spike_train":
        rates = np.outer([0.02, 0.5, 2, 10], 1 + 100 * bumps(TIMES, np.array([12]), 0.1))
        data += generator.poisson(rates / SAMPLING_RATE)
    else:
        data = create_noise()
        data[0, select_samples(0, 28)] *= 1e-4
    assert detect_in_run(data) == []


def test_artefact_among_sparse_spike_counts_is_found(project):
    data = np.random.default_rng(0).poisson(0.01, (4, len(TIMES))).astype(float)
    data[3, select_samples(15, 15.1)] = 1e3
    assert_covers(detect_in_run(data), 15, 15.1)


def test_real_eeg_is_not_masked(public_data):
    study = StudySettings(root=public_data / "dtu-eeg", stimulus_column="trial_type", audio=None)
    assert list_artefacts(study) == []


@pytest.mark.parametrize(
    "name", ["kit/test.sqd", "kit/test_umd-raw.sqd", "ctf/test_ctf_comp_raw.fif"]
)
def test_real_meg_is_not_masked(public_data, project, monkeypatch, name):
    monkeypatch.setattr("heschl.study.plan.MIN_SECONDS", 0)
    raw = mne.io.read_raw(public_data / "meg-files" / name, verbose="error")
    directory = Path("study/sub-01/meg")
    directory.mkdir(parents=True)
    raw.save(directory / "sub-01_task-listen_meg.fif", verbose="error")
    write_table(directory / "sub-01_task-listen_events.tsv", [event(0, 0.05, "a")])
    assert list_artefacts(StudySettings(root="study", audio=None, channels="meg")) == []


def read_response(project):
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        return responses.listeners[0], responses.data("01", 0)


def test_masking_equals_a_bad_annotation(project, capsys):
    project.set(NO_AUDIO)
    data = create_noise()
    data[2, select_samples(20, 20.2)] += 1e6
    path = write_run(Path("study"), data, SAMPLING_RATE, EVENTS, crop=999)
    listener, actual = read_response(project)
    (artefact,) = listener.artefacts
    assert (artefact.run, artefact.channels, listener.flat) == (path.name, ["Pz"], [])
    assert f"{path.name} from {artefact.onset:.1f} s to" in capsys.readouterr().out
    assert not listener.segments[0].valid[round((20.1 - 5 + LEAD) * 50)]

    annotations = mne.Annotations(artefact.onset, artefact.duration, "BAD_pop")
    write_run(Path("study"), create_noise(), SAMPLING_RATE, EVENTS, annotations=annotations)
    listener, expected = read_response(project)
    assert listener.artefacts == []
    np.testing.assert_array_equal(actual, expected)


def test_responses_without_artefact_group_open(project):
    project.set(NO_AUDIO)
    write_run(Path("study"), create_noise(), SAMPLING_RATE, EVENTS)
    project.heschl("data")
    with h5py.File(paths.RESPONSES, "r+") as file:
        del file["listeners/01/artefacts"]
    seal(paths.RESPONSES)
    with open_responses(paths.RESPONSES) as responses:
        assert responses.listeners[0].artefacts == []


def test_listener_with_too_little_left_is_refused(project, refusal):
    project.set(NO_AUDIO)
    data = create_noise()
    data[0, select_samples(8, 15)] = 1e4
    write_run(Path("study"), data, SAMPLING_RATE, [event(5, 14, "a")])
    message = " ".join(refusal("data").split())
    assert "after masking artefacts" in message
    assert "run-01_eeg.fif from 7." in message
    assert "study.artefact_threshold" in message


def test_artefact_that_fills_a_run_is_refused(project, refusal):
    project.set(NO_AUDIO)
    for run, gain in enumerate([1, 1e3, 2], 1):
        write_run(Path("study"), gain * create_noise(run), SAMPLING_RATE, EVENTS, run=run)
    assert "run-02_eeg.fif: channel Fz has" in refusal("data")


def write_study_with_burst(project, start, stop):
    write_study(project.folder, listeners=["01"])
    path = next(Path("study").rglob("*.fif"))
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    samples = slice(round(250 * start), round(250 * stop))
    raw[:, samples] = 1e7 * raw[:, samples][0]
    raw.save(path, overwrite=True, verbose="error")
    project.set(NO_AUDIO)


def test_artefact_is_summarised_and_score_is_unaffected(project):
    write_study_with_burst(project, 30, 31)
    assert project.scores()["baseline"]["rho_cv"] > 0.75
    study = json.loads(Path("metrics/study.json").read_text())
    assert study["channels_left_out"] == {}
    assert study["artefacts"] == {"sub-01": {"count": 1, "seconds": pytest.approx(1.3, abs=0.15)}}
    texts = [path.read_bytes() for path in paths.FIGURES.rglob("*") if path.is_file()]
    assert any(b"we masked 1 gross artefact" in text for text in texts)


def test_unmasked_artefact_does_not_make_channels_flat(project):
    write_study_with_burst(project, 30, 30.2)
    project.set({"study.artefact_threshold": None})
    project.scores()
    assert json.loads(Path("metrics/study.json").read_text())["channels_left_out"] == {}


def test_refusal_of_an_empty_fold_names_the_artefact(project):
    write_study_with_burst(project, 22, 32)
    with pytest.raises(ValueError, match=r"longest masked artefact is in .* from 21\.\d s"):
        project.fit()
