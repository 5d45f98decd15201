from pathlib import Path

import numpy as np
import pytest
from builders import NO_AUDIO, bumps, event, write_run

from heschl.core import paths
from heschl.formats.epochs import open_epochs

# Each word's response is a bump of its own height, 123 ms after its onset.
HEIGHTS = {"null": 1.0, "01": 2.0} | {f"w{i:02}": 3.0 + i for i in range(22)}
ANALYSIS = NO_AUDIO | {"rsa": {"a": {"states": {"source": "baseline"}, "sweep": []}}}


def write_listener(name, words, rate=250.0, bad=(), flat=False):
    """A word's second hearing is three times as high, and those at the places `bad` are spoilt."""
    onsets = 2 + 0.9 * np.arange(len(words)) + np.random.default_rng(0).uniform(0, 0.1, len(words))
    times = np.arange(round((onsets[-1] + 3) * rate)) / rate
    signal, events = 0 * times, []
    for i, (word, onset) in enumerate(zip(words, onsets.round(5), strict=True)):
        height = HEIGHTS[word.lower()] * (1 + 2 * (word in words[:i])) + 1000 * (i in bad)
        signal += height * bumps(times, np.array([onset + 0.123]), 0.02)
        events.append(event(onset, 0.3, f"file-{word.lower()}.wav", word=word))
        if i in bad:
            events.append(event(onset + 0.01, 0.3, "n/a", word="n/a") | {"trial_type": "BAD_blink"})
    data = 1e-6 * np.stack([signal + 500, -signal, signal * (not flat)])
    write_run(Path("study"), data, rate, events, name, crop=77)


def cut(project, **settings):
    project.set(ANALYSIS | {"epochs": {"highpass": None, "lowpass": None} | settings})
    project.heschl("epochs", "a")
    with open_epochs(paths.epochs("a")) as epochs:
        data = [epochs.data(each.name, slice(None)) for each in epochs.listeners]
        return epochs.header, epochs.items, epochs.listeners, data


@pytest.mark.parametrize(("own", "rate"), [(250.0, 300), (600.615, 600), (1200.0, 1000)])
def test_epochs_are_matched_by_label_and_timed_to_the_trigger(project, own, rate):
    words = list(HEIGHTS)
    write_listener("01", [*words, "w03"], own)
    write_listener("02", [word.upper() for word in words[::-1]], own, flat=True)
    header, items, listeners, data = cut(project, tmin=-0.1, tmax=0.4)
    assert (header.rate, items) == (rate, sorted(words))
    shape = bumps(-0.1 + (np.arange(rate // 2) + 0.5) / rate, np.array([0.123]), 0.02)
    for found, repeated in zip(data, ("w03", None), strict=True):
        heights = [HEIGHTS[word] * (1 + (word == repeated)) for word in items]
        for channel, sign in ((0, 1), (1, -1)):
            values = 1e6 * found[:, :, channel]
            np.testing.assert_allclose(
                values - values[0, 0], sign * np.outer(shape, heights), atol=0.01
            )
            assert abs(values.mean()) < 0.1  # the channel's offset is gone
    assert [(each.scales > 0).tolist() for each in listeners] == [[1, 1, 1], [1, 1, 0]]


def test_spoilt_and_rare_words_are_left_out_and_counted(project):
    words = list(HEIGHTS)
    write_listener("01", words, bad=[2])
    write_listener("02", words[:-1])
    write_listener("03", [*words[:-1], "w01"], bad=[3])
    header, items, listeners, data = cut(project)
    assert (items, header.left_out) == (sorted(words[:-1]), 1)
    assert [each.dropped for each in listeners] == [1, 0, 1]
    assert [own.shape[1] for own in data] == [22, 23, 23]
    heights = 1e6 * np.ptp(data[2][:, :, 1], axis=0)
    assert heights[items.index("w01")] == pytest.approx(3 * HEIGHTS["w01"], 0.01)
    assert 1e6 * np.abs(data[0]).max() < 30


def test_the_most_frequent_items_can_be_stimuli(project):
    write_listener("01", [*HEIGHTS, "w21"])
    items = cut(project, items="stimuli", most_frequent=20)[1]
    assert (len(items), items[-1]) == (20, "file-w21.wav")


def test_too_few_words_are_refused(project, refusal):
    write_listener("01", list(HEIGHTS)[:19])
    project.set(ANALYSIS)
    assert "whole epochs of 19 different ones" in refusal("epochs", "a")


def test_epochs_that_touch_an_artefact_are_dropped(project, capsys):
    data = np.random.default_rng(0).normal(size=(3, 30 * 250))
    data[1, round(7.3 * 250)] = 1e5
    events = [event(2 + index, 0.3, f"s{index:02}") for index in range(24)]
    write_run(Path("study"), data, 250, events)
    _, items, (listener,), (epochs,) = cut(project, items="stimuli", highpass=1)
    assert items == [f"s{index:02}" for index in range(24) if index != 5]
    assert np.abs(epochs).max() < 6
    assert listener.scales.all()
    assert "run-01_eeg.fif from 7." in capsys.readouterr().out


def test_offsets_and_drift_are_removed_from_runs_with_one_stimulus(project):
    generator, times = np.random.default_rng(0), np.arange(6 * 200) / 200
    patterns = generator.normal(size=(20, 3))
    for index, pattern in enumerate(patterns):
        offsets, slopes = generator.normal(0, [[[100]], [[5]]], (2, 3, 1))
        data = offsets + slopes * times + generator.normal(0, 0.05, (3, len(times)))
        data[:, 400:560] += pattern[:, None]
        write_run(Path("study"), data, 200, [event(2, 0.8, f"s{index:02}")], run=index + 1)
    (epochs,) = cut(project, items="stimuli")[3]
    np.testing.assert_allclose(epochs[10:].mean(0), patterns - patterns.mean(0), atol=0.03)
