import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from builders import TINY_MODEL, write_corpus
from praatio import textgrid

from heschl.core import paths
from heschl.core.audio import Sound
from heschl.corpus.alignment import Aligner
from heschl.corpus.lexicon import normalise, pronounce, read_dictionary
from heschl.corpus.textgrids import read_timings
from heschl.demo.unpack import SPEECH
from heschl.formats.corpus import open_corpus

RNG = np.random.default_rng(0)


def index(project, **settings):
    project.set({f"corpus.{key}": value for key, value in settings.items()})
    project.heschl("corpus")
    with open_corpus(paths.corpus("default")) as corpus:
        return list(corpus), corpus.lexicon


def write_noise(path, rate=16000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, RNG.uniform(-0.3, 0.3, (rate, 1)).repeat(channels, 1), rate)


@pytest.fixture
def talkers(project):
    forms = {"anna": ("wav", 96000, 2), "01": ("FLAC", 8000, 1), "Zoë B": ("ogg", 22050, 2)}
    for talker, (suffix, rate, channels) in forms.items():
        for word in ("CAT", "NULL", "T-SHIRT"):
            write_noise(Path("corpus", talker, f"{word}.{suffix}"), rate, channels)
    Path("corpus/anna/._CAT.wav").write_bytes(b"what macOS leaves")
    project.set({"corpus.format": "words"})


def test_isolated_words_hold_out_whole_speakers_and_train_within_the_lowest_rate(project, talkers):
    clips, _ = index(project)
    assert {clip.text for clip in clips} == {"cat", "null", "t-shirt"}
    assert len({(clip.speaker, clip.split) for clip in clips}) == len({c.split for c in clips}) == 3
    project.set({"models": {"m": TINY_MODEL}})
    project.train("m")
    assert b'top_frequency\\": 4000' in paths.checkpoint("m", 0, True).read_bytes()


def test_held_out_tokens_leave_every_word_in_training(project, talkers):
    clips, _ = index(project, hold_out="tokens", val=0.35, test=0.35)
    assert sorted(c.text for c in clips if c.split == "train") == ["cat", "null", "t-shirt"]
    assert sum(clip.split == "test" for clip in clips) == 3


def test_librispeech_takes_its_splits_from_the_subsets(project, refusal):
    for speaker, subset in enumerate(
        ["train-clean-100", "train-other-500", "dev-clean", "test-other"]
    ):
        folder = Path("corpus", subset, str(speaker), "7")
        write_noise(folder / f"{speaker}-7-0000.flac")
        (folder / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 IT'S A CAT\n")
    clips, _ = index(
        project, format="librispeech", subsets=["train-other-500", "dev-clean", "test-other"]
    )
    assert [(c.speaker, c.split) for c in clips] == [("1", "train"), ("2", "val"), ("3", "test")]
    assert clips[0].text == "it's a cat"
    project.set({"corpus.subsets": ["train-clean-10"]})
    assert "Did you mean 'train-clean-100'?" in refusal("corpus")


def test_a_model_may_name_its_own_corpus(project):
    write_corpus(Path("other"))
    project.set({"corpora": {"tones": {"root": "other"}}, "models": {"m": TINY_MODEL}})
    project.set({"models.m.corpus": "tones"})
    project.train("m")
    assert b"down" in paths.checkpoint("m", 0, True).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("up0.wav", "up2.wav", "is the same sound as up2.wav (test)"),
        ("up0.wav", "up9.wav", "line 2: the audio file"),
        ("up0.wav", "../params.yaml", "where DVC watches for changes"),
        (",val", ",valid", "split is 'valid'. Did you mean 'val'?"),
        (",val", ",train", "too few of them to spare any for the val split"),
        (",up,", ",?,", "Give the clip's words"),
    ],
)
def test_a_bad_table_is_refused(project, refusal, old, new, message):
    write_corpus(Path("corpus"))
    table = Path("corpus/corpus.csv")
    table.write_text(table.read_text().replace(old, new))
    assert message in refusal("corpus")


def test_textgrids_give_timings_and_phones_to_train_on(project):
    for talker in "abc":
        write_noise(Path("corpus", talker, "one.wav"))
        grid = textgrid.Textgrid()
        grid.addTier(textgrid.IntervalTier("Words", [(0.1, 0.4, "Go,"), (0.5, 0.9, "up")], 0, 1))
        phones = [(0.1, 0.2, "G"), (0.2, 0.4, "OW1"), (0.4, 0.5, "sp"), (0.5, 0.9, "AH1")]
        grid.addTier(textgrid.IntervalTier("phones", phones, 0, 1))
        grid.save(f"corpus/{talker}/one.TextGrid", "short_textgrid", True)
    clips, lexicon = index(project, format="words", timings="textgrid")
    assert [word[:3] for word in clips[0].words] == [("go", 0.1, 0.4), ("up", 0.5, 0.9)]
    assert clips[0].text == "one"  # a TextGrid never rewrites the transcript
    assert (lexicon["go"], lexicon["up"]) == (["G", "OW"], ["AH"])
    project.set({"models": {"m": TINY_MODEL}})
    project.train("m")
    assert b'[\\"go\\", \\"up\\"]' in paths.checkpoint("m", 0, True).read_bytes()


def test_a_dictionary_keeps_its_phones(tmp_path):
    path = tmp_path / "words.dic"
    lines = ["a. EY1", "A AH0", "A(2) EY", "schön 0.9 1e-05 S 2 n", "don\u2019t D OW1 N T"]
    path.write_text("\n".join(lines), encoding="utf-8")
    expected = {"a": ["AH"], "schön": ["S", "2", "n"], "don't": ["D", "OW", "N", "T"]}
    assert read_dictionary(path) == expected


def test_text_is_normalised():
    assert normalise("[noise] a <unk> cat") == "a cat"
    assert normalise("  Well, 'tis O\u2019Brien's CAFE\u0301!") == "well tis o'brien's café"


def test_a_word_that_the_dictionary_lacks_is_built_from_pieces():
    dictionary = {"snow": ["S", "N", "OW"], "dragon": ["D", "R", "AE", "G", "AH", "N"]}
    assert pronounce("snowdragon's", dictionary) == [
        *dictionary["snow"],
        *dictionary["dragon"],
        "Z",
    ]
    assert pronounce("1965", dictionary) == pronounce("мир", dictionary) == []
    assert pronounce("blicking", {}) == ["B", "L", "IH", "K", "IH", "NG"]


def test_forced_alignment_finds_planted_words_even_if_unknown():
    audio, rate = soundfile.read(SPEECH / "john.opus", dtype="float32")
    rows = csv.DictReader((SPEECH / "tokens.csv").read_text("utf-8").splitlines())
    tokens = {
        r["text"]: audio[int(r["start"]) : int(r["stop"])] for r in rows if r["speaker"] == "john"
    }
    pause = np.zeros(rate // 3, np.float32)
    pieces = [
        tokens["black"],
        pause,
        np.append(tokens["snow"], tokens["dragon"]),
        pause,
        tokens["ticket"],
    ]
    bounds = np.cumsum([0, *map(len, pieces)]) / rate
    aligner, sound = Aligner({"black": ["B", "L", "AA", "K"]}), Sound(np.concatenate(pieces), rate)
    words = aligner(sound, "black snowdragon ticket")
    assert aligner.guessed == {"snowdragon"}
    assert aligner(sound, "black 1965 ticket") == aligner(Sound(pause, rate), "black") == []
    np.testing.assert_allclose([word.start for word in words], bounds[:-1:2], atol=0.08)
    assert [phone for phone, _, _ in words[0].phones] == ["B", "L", "AA", "K"]


def test_real_textgrids(public_data):
    words = read_timings(public_data / "textgrids/praatio/mary.wav", 1.87)
    assert [word.text for word in words] == ["mary", "rolled", "the", "barrel"]
    assert all(word.phones for word in words)


def test_an4_in_its_own_layout(project, public_data):
    clips, lexicon = index(
        project, root=str(public_data / "an4"), format="sphinx", dictionary="etc/an4.dic"
    )
    assert (len(clips), sum(clip.split == "test" for clip in clips)) == (1078, 130)
    assert len({(c.speaker, c.split) for c in clips}) == len({c.speaker for c in clips})
    assert (clips[0].text, lexicon["yes"]) == ("yes", ["Y", "EH", "S"])


@pytest.mark.slow
def test_real_librispeech_aligns(project, public_data):
    chapter = sorted(public_data.glob("LibriSpeech/*/*/*"))[0]
    shutil.copytree(chapter, Path("corpus/train-clean-5/1/1"), copy_function=shutil.copyfile)
    clips, _ = index(project, format="librispeech", hold_out="tokens", timings="align")
    assert all(clip.words for clip in clips)
