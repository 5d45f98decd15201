from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from heschl.dsp.shared_audio import AudioMatch
from heschl.formats.positions import audio_positions
from heschl.formats.soundtracks import LEAD, Clip, Soundtrack
from heschl.trf.folds import assign_blocks
from heschl.trf.shifts import Shifts


def stream(keys, duration=0.5, gap=0.3):
    clips = [
        Clip(str(k), str(k), LEAD + i * (duration + gap), duration) for i, k in enumerate(keys)
    ]
    return Soundtrack(tuple(clips), ())


def test_a_repeated_passage_is_cut_by_position():
    passage = stream(["story"], duration=40)
    first, second = assign_blocks([passage, passage], 10, 4)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(
        first, np.repeat([-1, 0, 1, 2, 3, -1], [20, 100, 100, 100, 110, 5])
    )


def test_words_heard_once_fall_in_contiguous_folds_and_are_not_cut():
    track = stream(range(101))
    (labels,) = assign_blocks([track], 100, 4)
    assert np.all(np.diff(labels[labels >= 0]) >= 0)
    assert all(np.ptp(labels[round(100 * c.onset) :][:50]) == 0 for c in track.clips)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    runs=st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=15), min_size=1, max_size=4),
    count=st.integers(2, 20),
    gap=st.sampled_from([-0.2, 0, 0.3, 2]),
)
def test_no_audio_is_in_two_folds(runs, count, gap):
    tracks = [stream(keys, gap=gap) for keys in runs]
    folds = defaultdict(set)
    for track, labels in zip(tracks, assign_blocks(tracks, 20, count), strict=True):
        for clip in track.clips:
            for position, label in enumerate(labels[round(clip.onset * 20) :][:10]):
                folds[clip.key, position].add(label)
    assert all(len(labels - {-1}) <= 1 for labels in folds.values())


def test_excerpts_share_equal_folds_without_their_source():
    matches = {"a": [AudioMatch(0, 30, "story", 100)], "b": [AudioMatch(0, 30, "story", 110)]}
    first, second = assign_blocks([stream("a", 30), stream("b", 30)], 10, 4, matches)
    np.testing.assert_array_equal(first[20:320], np.repeat([0, 1, 2], 100))
    np.testing.assert_array_equal(second[20:320], np.repeat([1, 2, 3], 100))


def test_concatenation_takes_the_folds_and_positions_of_its_parts():
    matches = {"c": [AudioMatch(0, 10, "b", 0), AudioMatch(20, 30, "a", -20)]}
    tracks = [stream("a", 10), stream("b", 10), stream("c", 30)]
    blocks = assign_blocks(tracks, 10, 6, matches)
    np.testing.assert_array_equal(blocks[2][20:320], np.repeat([2, 3, 4, 5, 0, 1], 50))
    for first, second, joined in (blocks, audio_positions(tracks, 10, matches=matches)):
        np.testing.assert_array_equal(joined[20:120], second[20:120])
        np.testing.assert_array_equal(joined[220:330], first[20:130])
        assert not set(joined[120:220]) & {*first, *second}


def test_silence_before_a_source_does_not_overlap_the_previous_stimulus():
    matches = {"c": [AudioMatch(0, 10, "b", -2)]}
    tracks = [stream("a", 10), stream("b", 8), stream("c", 10)]
    positions = audio_positions(tracks, 10, matches=matches)
    assert set(positions[0]) & set(positions[2]) == {-1}
    first, second, copy = assign_blocks(tracks, 10, 4, matches)
    assert set(first) & set(copy) == {-1}
    np.testing.assert_array_equal(copy[40:], second[20:])


def test_shifts_treat_a_copy_as_a_repeat():
    matches = {key: [AudioMatch(0, 10, "a", 0)] for key in "bcd"}
    repeats, copies = [stream("aaaa", 10)], [stream("abcd", 10)]
    values = np.arange(repeats[0].length(10))

    def apply_shifts(tracks, audio_matches):
        shifts = Shifts(tracks, 10, 11, 20, audio_matches)
        return [shifts.apply(lambda _: values, 0, i).tolist() for i in range(20)]

    assert apply_shifts(copies, matches) == apply_shifts(repeats, None)
    assert apply_shifts(copies, None) != apply_shifts(repeats, None)
