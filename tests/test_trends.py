"""Without a high-pass filter, offsets and linear drift do not reach the response."""

from pathlib import Path

import mne
import numpy as np
import pytest
from builders import NO_AUDIO, event, write_run, write_study

from heschl.core import paths
from heschl.formats.responses import open_responses

SAMPLING_RATE = 500


def read_responses(project, **settings):
    """Return the valid samples of each segment."""
    project.set(NO_AUDIO | {"study.highpass": None})
    project.set({f"study.{key}": value for key, value in settings.items()})
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        (listener,) = responses.listeners
        assert listener.artefacts == []
        return [responses.data("01", i)[s.valid] for i, s in enumerate(listener.segments)]


@pytest.mark.parametrize("settings", [{}, {"lowpass": None}, {"reference": "average"}])
@pytest.mark.parametrize("stimulus_duration", [6, 40])
def test_response_is_invariant_to_a_line_in_each_segment(project, settings, stimulus_duration):
    times = np.arange((stimulus_duration + 9) * SAMPLING_RATE) / SAMPLING_RATE
    boundaries = [5, 5.3]  # the segment between them is shorter than the filter
    responses = []
    for scale in (0, 1):
        generator = np.random.default_rng(0)
        for run in (1, 2):
            data = generator.normal(size=(3, len(times)))
            for start in (0, *boundaries):
                offsets, slopes = scale * generator.normal(0, [[[3000]], [[30]]], (2, 3, 1))
                data[:, round(start * SAMPLING_RATE) :] += (offsets + slopes * times)[
                    :, round(start * SAMPLING_RATE) :
                ]
            events = [event(2, 2, f"a{run}"), event(5.05, 0.2, f"b{run}")]
            events.append(event(6.5, stimulus_duration, f"c{run}"))
            annotations = mne.Annotations(boundaries, 0, "EDGE boundary")
            write_run(Path("study"), data, SAMPLING_RATE, events, run=run, annotations=annotations)
        responses.append(np.vstack(read_responses(project, **settings)))
    np.testing.assert_allclose(*responses, atol=0.005)


@pytest.mark.parametrize("seconds_after", [0, 3])
def test_sustained_response_to_one_short_stimulus_is_kept(project, seconds_after):
    levels, times = [1, 5, -2], np.arange((7 + seconds_after) * SAMPLING_RATE) / SAMPLING_RATE
    generator = np.random.default_rng(0)
    for run, level in enumerate(levels, 1):
        data = generator.normal(100 * run + run * times, 0.5, (2, len(times)))
        data[:, 2 * SAMPLING_RATE : 7 * SAMPLING_RATE] += level
        write_run(Path("study"), data, SAMPLING_RATE, [event(2, 5, f"s{run}")], run=run)
    actual = [response[110:340].mean() for response in read_responses(project)]
    np.testing.assert_allclose(actual, levels, atol=0.1)


def test_segment_without_silence_has_the_level_of_the_others(project):
    data = np.random.default_rng(0).normal(100, 0.5, (2, 20 * SAMPLING_RATE))
    data[:, 3 * SAMPLING_RATE : 16 * SAMPLING_RATE] += 2
    annotations = mne.Annotations([8, 10], 0, "EDGE boundary")
    events = [event(3, 4.9, "a"), event(8.02, 1.95, "b"), event(10.02, 4.98, "c")]
    write_run(Path("study"), data, SAMPLING_RATE, events, annotations=annotations)
    first, middle, last = read_responses(project)
    levels = [first[120:].mean(), middle.mean(), last[:240].mean()]
    np.testing.assert_allclose(levels, [2, 2, 2], atol=0.1)


def test_detrend_false_keeps_levels(project):
    data = np.random.default_rng(0).normal(100, 1, (2, 20 * SAMPLING_RATE))
    write_run(Path("study"), data, SAMPLING_RATE, [event(3, 12, "a")])
    np.testing.assert_allclose(read_responses(project, detrend=False)[0], 100, atol=3)


def test_remainder_of_a_cut_stimulus_is_not_taken_for_silence(project):
    data = np.random.default_rng(0).normal(100, 0.5, (2, 30 * SAMPLING_RATE))
    for start, stop in [(3, 12), (18, 23)]:
        data[:, start * SAMPLING_RATE : stop * SAMPLING_RATE] += 2
    annotations = mne.Annotations([8], 0, "EDGE boundary")
    events = [event(3, 8, "a"), event(18, 4, "b")]
    write_run(Path("study"), data, SAMPLING_RATE, events, annotations=annotations)
    levels = [response[110:300].mean() for response in read_responses(project)]
    np.testing.assert_allclose(levels, [2, 2], atol=0.1)


@pytest.mark.parametrize("command", ["check", "data"])
def test_high_pass_of_a_carrier_in_the_header_is_reported(project, capsys, command):
    write_study(project.folder)
    path = min(Path("study").rglob("*_eeg.fif"))
    mne.io.read_raw(path, preload=True).filter(35, None).save(path, overwrite=True)
    project.set(NO_AUDIO)
    project.heschl(command)
    assert "has a high-pass of 35 Hz" in capsys.readouterr().out
