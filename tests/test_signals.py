"""The response, which is filtered at a lower rate, against MNE's filter at the full one."""

import tracemalloc

import mne
import numpy as np
import pytest
from builders import NO_AUDIO, event, write_run, write_study

from heschl.dsp.decimate import filter_and_decimate
from heschl.dsp.resample import resample
from heschl.study.blocks import BlockReader
from heschl.study.plan import plan
from heschl.study.scan import scan_run
from heschl.study.settings import StudySettings
from heschl.study.signals import Signals, estimate_memory, estimate_tap_count


def create_signals(project, data, rate, /, bad=(), **settings):
    """Return the `Signals` of a run that holds `data`, its scan, the run and the settings."""
    write_study(project.folder, listeners=())
    marks = mne.Annotations(bad, 1, "BAD_cough") if bad else None
    write_run(project.folder / "study", data, rate, [event(3, 15, "a.wav")], annotations=marks)
    study = StudySettings(root="study", **settings)
    (listener,) = plan(study).listeners
    (run,) = listener.runs
    reader = BlockReader(run.recording, listener.channels)
    scan = scan_run(reader, run, study, use_silence=False)
    return Signals(reader, scan.trends, study, study.rate), scan, run, study


def limit_block_size(monkeypatch, value_count):
    monkeypatch.setattr("heschl.study.blocks.BLOCK_VALUES", value_count)
    monkeypatch.setattr("heschl.study.blocks.MAX_CACHED_VALUES", value_count)


@pytest.mark.parametrize("block_values", [2**23, 5000])
@pytest.mark.parametrize(
    ("rate", "settings"),
    [
        (1000, {}),
        (1000, {"rate": 100, "lowpass": None}),
        (1000, {"highpass": None, "detrend": False, "reference": "average"}),
        (100, {"rate": 250, "highpass": None, "lowpass": None, "detrend": False}),
        (600.615, {"rate": 64, "lowpass": 30, "highpass": 0.5, "drift": 50}),
        (250, {"lowpass": 8}),
    ],
)
def test_every_sample_is_mnes_up_to_the_ends_of_a_stretch(
    project, monkeypatch, rate, settings, block_values
):
    limit_block_size(monkeypatch, block_values)
    rng, time = np.random.default_rng(0), np.arange(round(90 * rate)) / rate
    data = rng.normal(size=(3, len(time)))
    data += 0.03 * data.cumsum(1) + 100 + np.sin(2 * np.pi * 50 * time) + np.sin(610 * time)
    signals, scan, run, study = create_signals(project, data, rate, [40, 43], **settings)
    own, stretches = run.recording.rate, [(trend.start, trend.stop) for trend in scan.trends]
    assert len(stretches) == 3
    data = run.recording.open().get_data()
    data -= data.mean(0) * ("reference" in settings)
    result, valid = signals.evaluate(0.0037, round(90 * study.rate))
    samples = (0.0037 + np.arange(len(result)) / study.rate) * own
    for a, b in stretches:
        (rows,) = np.nonzero((samples >= a) & (samples <= b - 1))
        mean = data[:, a:b].mean(1, keepdims=True)
        full = mne.filter.filter_data(
            data[:, a:b] - mean, own, study.highpass, study.lowpass, verbose="error"
        )
        if study.highpass is None:
            full += mean
        expected = resample(full.T, own, (samples[rows[0]] - a) / own, study.rate, len(rows))
        assert valid[rows].all()
        np.testing.assert_allclose(
            result[rows], expected, rtol=0, atol=1e-4 * expected.std(0).min()
        )


@pytest.mark.parametrize("length", [1, 2, 100, 331, 661, 5000])
def test_at_the_full_rate_the_filter_is_mnes_however_short_the_stretch(length):
    data = 3 + np.random.default_rng(0).normal(size=(2, length))
    expected = mne.filter.filter_data(data, 200, 1, 20, verbose="error")
    taps = mne.filter.create_filter(None, 200, 1, 20, verbose="error")
    np.testing.assert_allclose(filter_and_decimate(data, taps, 1, data), expected, atol=1e-12)


@pytest.mark.parametrize("artefact", [1e6, np.nan])
def test_nothing_leaks_into_a_long_stretch(project, artefact):
    data, results = np.random.default_rng(0).normal(size=(2, 60_000)), []
    for _ in range(2):
        signals = create_signals(project, data, 1000, [30])[0]
        results.append(signals.evaluate(0, 3000)[0])
        data[:, 30_000:31_000] = artefact
    np.testing.assert_array_equal(*results)


def test_a_channel_that_moves_only_late_is_not_flat(project):
    data = np.random.default_rng(0).normal(size=(3, 30_000))
    data[1:], data[2, 17_000] = 4, 5
    scan = create_signals(project, data, 1000, artefact_threshold=None)[1]
    assert scan.is_flat.tolist() == [False, True, False]


def test_scan_is_independent_of_block_size(project, monkeypatch):
    data = np.random.default_rng(0).normal(size=(2, 30_037))
    data[1, 9000:] += 1e3  # a step on the boundary of two blocks
    expected = create_signals(project, data, 1000, highpass=None)[1]
    limit_block_size(monkeypatch, 2000)
    actual = create_signals(project, data, 1000, highpass=None)[1]
    assert len(actual.artefacts) == 1
    assert actual.artefacts == expected.artefacts
    np.testing.assert_allclose(actual.typical_peaks, expected.typical_peaks)
    for actual_trend, expected_trend in zip(actual.trends, expected.trends, strict=True):
        np.testing.assert_allclose(actual_trend.offsets, expected_trend.offsets)


@pytest.mark.parametrize("command", [["data"], ["epochs", "a"]])
def test_peak_memory_is_independent_of_sample_count(project, monkeypatch, command):
    limit_block_size(monkeypatch, 2**17)
    project.set(NO_AUDIO | {"rsa": {"a": {"states": {"source": "baseline"}, "sweep": []}}})
    project.set({"epochs": {"items": "stimuli", "rate": 100}})
    peak_bytes = {}
    for seconds in (30, 30, 300):  # the first command imports modules
        data = np.random.default_rng(0).normal(size=(4, seconds * 4000))
        events = [event(seconds * index / 25, seconds / 25, f"s{index}") for index in range(1, 24)]
        write_run(project.folder / "study", data, 4000, events)
        tracemalloc.start()
        project.heschl(*command)
        peak_bytes[seconds] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes[300] - peak_bytes[30] < 0.1 * data.nbytes


def test_memory_estimate_is_near_the_peak(project):
    data = np.random.default_rng(0).normal(size=(10, 600_000))
    create_signals(project, data, 1000)[0].evaluate(0, 10)  # imports modules
    tracemalloc.start()
    project.heschl("data")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    study = StudySettings(root="study")
    assert peak_bytes < estimate_memory(plan(study).runs[0].recording, 10, study) < 4 * peak_bytes


def test_edf_channel_at_a_lower_rate_is_read_whole(project, monkeypatch):
    edfio = pytest.importorskip("edfio")
    limit_block_size(monkeypatch, 500)
    generator = np.random.default_rng(0)
    channels = [
        edfio.EdfSignal(generator.normal(size=30 * rate), rate, label=name)
        for name, rate in (("Fz", 200), ("Cz", 100))
    ]
    path = write_run(project.folder / "study", np.ones((2, 6000)), 200, [event(3, 15, "a")])
    path.unlink()
    edfio.Edf(channels).write(path.with_suffix(".edf"))
    (run,) = plan(StudySettings(root="study", audio=None)).runs
    actual = BlockReader(run.recording, ["Fz", "Cz"]).read_samples(1234, 2345)
    np.testing.assert_array_equal(actual, run.recording.open().get_data()[:, 1234:2345])


@pytest.mark.parametrize("cutoffs", [(0.1, 8), (1, None), (None, 40), (20, 249), (12, 60)])
def test_estimated_tap_count_is_that_of_mne(cutoffs):
    taps = mne.filter.create_filter(None, 500, *cutoffs, verbose="error")
    assert estimate_tap_count(500, *cutoffs) == pytest.approx(len(taps), abs=1)
