"""The search for audio that sounds share, against planted copies."""

import csv
from functools import cache
from io import BytesIO

import h5py
import numpy as np
import pytest
import soundfile
from builders import event, write_run
from scipy.signal import resample, resample_poly, sawtooth

from heschl.core import paths
from heschl.core.audio import read_sound
from heschl.demo.unpack import SPEECH
from heschl.dsp import audio_matching
from heschl.dsp.audio_fingerprints import resample_for_matching
from heschl.dsp.shared_audio import split_by_source
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import open_soundtracks
from heschl.trf.protocol import Protocol
from heschl.trf.settings import TrfSettings

RATE = 16000


@cache
def read_words():
    """Return six tokens each of 40 words, all by one synthetic voice."""
    with (SPEECH / "tokens.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["speaker"] == "ljspeech"][:240]
    samples, _ = soundfile.read(SPEECH / "ljspeech.opus", int(rows[-1]["stop"]), dtype="float32")
    return [samples[int(row["start"]) : int(row["stop"])] for row in rows]


def create_story(token_index=0, seconds=12):
    return np.concatenate(read_words()[token_index::6])[: seconds * RATE]


def encode_copy(samples, container, subtype, rate):
    file = BytesIO()
    soundfile.write(file, resample_poly(samples, rate, RATE), rate, subtype, format=container)
    file.seek(0)
    return soundfile.read(file, dtype="float32")


def find_matches(sounds):
    """`sounds` are samples at RATE, or (samples, rate), by key."""
    index = audio_matching.AudioIndex()
    for key, sound in sounds.items():
        samples, rate = sound if isinstance(sound, tuple) else (sound, RATE)
        index.add_sound(str(key), samples.astype(np.float32), rate)
    return index.find_matches()


def assert_same_moment(matches, first_key, first_time, second_key, second_time):
    first = next(split_by_source(matches, first_key, first_time, np.inf))
    second = next(split_by_source(matches, second_key, second_time, np.inf))
    assert first.source == second.source
    assert first_time + first.shift == pytest.approx(second_time + second.shift, abs=0.001)


@pytest.mark.parametrize("rate", [8000, 22050, 24414, 44100])
def test_resampling_has_no_delay_or_block_edges(rate):
    def create_tones(sampling_rate):
        time = np.arange(35 * sampling_rate) / sampling_rate
        return np.sin(2 * np.pi * 701.3 * time) + np.cos(2 * np.pi * 1500.7 * time)

    actual = resample_for_matching(create_tones(rate).astype(np.float32), rate)
    np.testing.assert_allclose(actual[400:-400], create_tones(4000)[400:-400], atol=0.005)


@pytest.mark.parametrize(
    "encoding",
    [
        ("WAV", "PCM_16", 16000),
        ("FLAC", "PCM_16", 44100),
        ("WAV", "ULAW", 8000),
        ("MP3", "MPEG_LAYER_III", 22050),
        ("OGG", "VORBIS", 16000),
        ("OGG", "OPUS", 48000),
    ],
)
def test_inverted_copy_and_single_word_are_found(encoding):
    story, word = create_story(), read_words()[30]
    word_start = sum(map(len, read_words()[:30:6])) / RATE
    matches = find_matches(
        {
            "story": story,
            "other": create_story(1),
            "copy": encode_copy(np.pad(-0.3 * story, (4321, 0)), *encoding),
            "word": encode_copy(np.pad(word, (1000, 2000)), *encoding),
        }
    )
    assert set(matches) == {"story", "word"}
    for time in np.arange(0, 12, 0.1):
        assert_same_moment(matches, "story", time, "copy", time + 4321 / RATE)
    for time in (0, (len(word) + 2999) / RATE):  # the silence goes with the word
        assert_same_moment(matches, "word", time, "story", word_start + time - 1000 / RATE)


def test_overlapping_excerpts_match_only_in_their_overlap():
    story = create_story()
    ((match,),) = find_matches({"a": story[: 8 * RATE], "b": story[5 * RATE + 7 :]}).values()
    assert (match.start, match.stop) == pytest.approx((0, 3), abs=0.1)
    assert (match.source, match.shift) == ("a", pytest.approx(5 + 7 / RATE, abs=1e-4))


def test_concatenations_are_traced_to_one_source():
    first, second, third = (create_story(i, 2) for i in range(3))
    sounds = {"abc": np.hstack([first, second, third]), "ca": np.hstack([third, first]), "c": third}
    matches = find_matches(sounds)
    assert {match.source for spans in matches.values() for match in spans} == {"abc"}
    for time in (0.1, 1, 1.9):
        assert_same_moment(matches, "ca", time, "abc", time + 4)
        assert_same_moment(matches, "ca", time + 2, "abc", time)
        assert_same_moment(matches, "c", time, "ca", time)


def test_passage_that_loops_within_a_file_is_found():
    matches = find_matches({"loop": np.tile(create_story(seconds=3), 4)})
    for time in (3.5, 6.5, 9.5):
        assert_same_moment(matches, "loop", time, "loop", 0.5)


def test_many_copies_need_a_linear_number_of_verifications(monkeypatch):
    calls, align_signals = [], audio_matching.align_signals

    def count_call(*arguments):
        calls.append(None)
        return align_signals(*arguments)

    monkeypatch.setattr(audio_matching, "align_signals", count_call)
    rng, story = np.random.default_rng(0), create_story(seconds=2)
    matches = find_matches({i: story + rng.normal(0, 0.003, len(story)) for i in range(100)})
    assert [spans[0].source for spans in matches.values()] == ["0"] * 99
    assert len(calls) < 200


def test_other_tokens_of_a_word_do_not_match():
    assert find_matches(dict(enumerate(read_words()))) == {}


def test_noise_with_only_the_envelope_or_the_carrier_in_common_does_not_match():
    rng = np.random.default_rng(0)
    envelopes = np.abs(resample(rng.normal(size=(2, 30)), 5 * RATE, axis=1)) + 0.05
    carriers = rng.normal(0, 0.05, (2, 5 * RATE))
    assert find_matches(dict(enumerate((envelopes[:, None] * carriers).reshape(4, -1)))) == {}


def test_silence_tones_and_clicks_do_not_match():
    rng, sounds = np.random.default_rng(0), [np.zeros(RATE), np.zeros(5), np.ones(RATE)]
    for seconds in (0.3, 1, 3):
        phase = 2 * np.pi * np.arange(seconds * RATE) / RATE
        for gain in (0.2, 0.5):
            sounds += [gain * np.sin(440 * phase), gain * sawtooth(125 * phase)]
            sounds += [gain * (np.arange(len(phase)) % 1600 == 0), rng.random(3 * RATE) < 1 / 1600]
    pips = np.pad(np.sin(np.outer([0.4, 0.5], np.arange(1600))), ((0, 0), (0, 4800)))
    sounds += [pips[rng.integers(2, size=30)].ravel() for _ in range(2)]
    assert find_matches(dict(enumerate(sounds))) == {}


@pytest.mark.parametrize("name", ["LibriSpeech", "an4"])
def test_real_utterances_match_only_their_excerpts(public_data, name):
    files = sorted((public_data / name).rglob("*.flac"))[:40]
    sounds = {path.stem: read_sound(path, "test").samples for path in files}
    excerpt = encode_copy(sounds[files[3].stem][RATE // 2 : 2 * RATE], "OGG", "OPUS", RATE)
    matches = find_matches(sounds | {"excerpt": excerpt})
    assert set(matches) == {"excerpt"}
    assert_same_moment(matches, "excerpt", 0.5, files[3].stem, 1)


def test_check_and_fits_give_a_copy_the_folds_of_its_original(project, capsys):
    (directory := project.folder / "study/stimuli").mkdir(parents=True)
    soundfile.write(directory / "story.wav", create_story(), RATE)
    soundfile.write(directory / "excerpt.mp3", create_story()[4 * RATE :], RATE)
    events = [event(2, 12, "story.wav"), event(20, 8, "excerpt.mp3")]
    signals = np.random.default_rng(0).normal(0, 1e-6, (4, 3200))
    write_run(project.folder / "study", signals, 100, events)

    def compute_blocks():
        project.heschl("data")
        with open_soundtracks(paths.SOUNDTRACKS) as study, open_responses(paths.RESPONSES) as file:
            return Protocol(TrfSettings(folds=4), file, study).plans[0].blocks

    story, excerpt = compute_blocks()
    np.testing.assert_array_equal(story[100:700], np.repeat(range(4), 150))
    np.testing.assert_array_equal(excerpt[100:], story[300:])
    project.heschl("check")
    output = " ".join("".join(capsys.readouterr()).split())
    assert "excerpt.mp3 from 0.00 to 8.00 s is story.wav from 4.00 s" in output
    sample_counts = np.bincount(np.hstack([story, excerpt]) + 1)[1:]
    assert " ".join(f"{count / 50 / 60:.1f}" for count in sample_counts[:2]) in output

    project.set({"study.min_shared_seconds": None})
    story, excerpt = compute_blocks()
    assert set(story[100:700]) == {0, 1, 2}
    with h5py.File(paths.SOUNDTRACKS) as file:
        assert "matches" not in file
