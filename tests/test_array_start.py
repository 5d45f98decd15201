"""Frame k of an array is at `start` + k / `rate` seconds of its stimulus."""

import numpy as np
import pytest
from builders import event, write_run, write_study

from heschl.core import paths
from heschl.formats.features import open_features
from heschl.formats.soundtracks import LEAD, open_soundtracks

RATE = 100
DURATION = 15


def write_clock_array(project, start, seconds, events, has_audio=True):
    """Write a stimulus whose array holds each frame's time in the stimulus, plus 10."""
    write_study(project.folder, listeners=())
    noise = 1e-6 * np.random.default_rng(0).normal(size=(2, 45 * RATE))
    write_run(project.folder / "study", noise, RATE, events)
    np.save("arrays/a.npy", 10 + start + np.arange(round(seconds * RATE)) / RATE)
    array = {"path": "arrays", "rate": RATE, "silence": 0, "start": start}
    project.set({"acoustics": {}, "arrays": {"baseline": array}, "study.offset_column": "skip"})
    if not has_audio:
        project.set({"study.audio": None})
    project.heschl("data")


def extract_frames(project, track_index):
    """Return the non-silent frames' times from the clip's onset, and their stimulus times."""
    project.heschl("extract", "baseline")
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_features(paths.features("baseline"), study.digest) as features,
    ):
        values = features.values("baseline", track_index)[:, 0]
        times = features.sets[0].start + np.arange(len(values)) / RATE - LEAD
    return times[values > 1], values[values > 1] - 10


@pytest.mark.parametrize(
    ("start", "seconds"), [(0.5, 14.5), (-0.5, 15.5), (0.02, DURATION), (0.3, DURATION)]
)
def test_whole_array_is_placed_at_start(project, start, seconds):
    write_clock_array(project, start, seconds, [event(2, DURATION, "a.wav", skip=0)])
    times, stimulus_times = extract_frames(project, 0)
    np.testing.assert_allclose(times, start + np.arange(round(seconds * RATE)) / RATE, atol=1e-6)
    np.testing.assert_allclose(stimulus_times, times, atol=1e-4)


@pytest.mark.parametrize("has_audio", [True, False])
@pytest.mark.parametrize("start", [0.5, -0.5])
def test_partial_clips_get_only_the_frames_that_were_played(project, start, has_audio):
    events = [event(2, 14.7, "a.wav", skip=0), event(22, 11, "a.wav", skip=4)]
    write_clock_array(project, start, DURATION - start, events, has_audio)
    for index, (skip, first_time, end) in enumerate([(0, start, 14.7), (4, 0, 11)]):
        times, stimulus_times = extract_frames(project, index)
        np.testing.assert_allclose(times[[0, -1]], [first_time, end - 1 / RATE], atol=1e-6)
        np.testing.assert_allclose(stimulus_times, times + skip, atol=1e-4)


@pytest.mark.parametrize(("start", "seconds"), [(0.5, 15.5), (0.5, 14.75), (-0.5, 14.5)])
def test_other_lengths_are_refused(project, refusal, start, seconds):
    write_clock_array(project, start, seconds, [event(2, DURATION, "a.wav", skip=0)])
    assert f"from arrays.baseline.start {start}" in refusal("extract", "baseline")
