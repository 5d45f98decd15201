"""TextGrids in both text formats, against planted intervals and against praatio."""

import codecs

import pytest
from praatio import textgrid

from heschl.core.errors import InputError
from heschl.corpus.textgrids import read_timings
from heschl.phonetics.textgrid_parser import read_tiers
from heschl.phonetics.textgrids import TextGrid

WORDS = [("été", 0.5, 1.0), ('say "a = 1"! [2]\nnoun', 1.0, 1.5), ("3", 2.0, 3.0)]


def format_textgrid(tiers, is_long=True):
    """Return the text of `tiers`, a dict of lists of (label, start, end) or (label, time)."""
    fields = [("xmin", 0), ("xmax", 3), ("tiers? <exists>\nsize", len(tiers))]
    for tier_index, (name, entries) in enumerate(tiers.items(), 1):
        tier_class = "TextTier" if entries and len(entries[0]) == 2 else "IntervalTier"
        fields += [(f"item [{tier_index}]:\nclass", tier_class), ("name", name)]
        fields += [("xmin", 0), ("xmax", 3), ("intervals: size", len(entries))]
        for index, (label, *times) in enumerate(entries, 1):
            fields += zip((f"intervals [{index}]:\nxmin", "xmax"), times, strict=False)
            fields.append(("text", label))
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    for name, value in fields:
        text = '"{}"'.format(value.replace('"', '""')) if isinstance(value, str) else value
        lines.append(f"{name} = {text}" if is_long else str(text))
    return "\n".join(lines)


@pytest.fixture(params=[True, False], ids=["long", "short"])
def write_textgrid(request, tmp_path):
    def write_tiers(tiers):
        path = tmp_path / "clip.TextGrid"
        path.write_text(format_textgrid(tiers, request.param), encoding="utf-8")
        return path

    return write_tiers


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
    ],
)
def test_labels_survive_encodings_and_newlines(write_textgrid, bom, encoding, newline):
    path = write_textgrid({"pitch": [("120", 0.7)], "words": WORDS})
    path.write_bytes(bom + path.read_text("utf-8").replace("\n", newline).encode(encoding))
    assert TextGrid(path, 3).marks("word") == WORDS
    assert TextGrid(path, 3).marks("word", "pitch") == [("120", 0.7, 0.7)]


def test_signs_and_exponents_are_parsed(write_textgrid):
    phones = [("a", -0.25, -1e-05), ("b", 1e-05, 0.5)]
    assert TextGrid(write_textgrid({"phones": phones}), 3).marks("phone") == phones


def test_rounding_overlap_is_trimmed(write_textgrid):
    path = write_textgrid({"phones": [("a", 0, 0.504), ("b", 0.5, 1), ("spn", 1, 2)]})
    assert TextGrid(path, 3).marks("phone") == [("a", 0, 0.5), ("b", 0.5, 1)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([("a", 0, 0.7), ("b", 0.5, 1)], "'b' starts at 0.5 s and overlaps 'a'"),
        ([("a", 1, 0.5)], "'a' ends at 0.5 s, before its start"),
        ([("a", 500, 900)], "'a' ends at 900 s, but its audio lasts 3 s"),
    ],
)
def test_impossible_times_are_refused(write_textgrid, words, message):
    with pytest.raises(InputError, match=message):
        TextGrid(write_textgrid({"words": words}), 3).marks("word")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = 3", "size = 4", "the file ends before a start time"),
        ("size = 3", "size = 2", "more tiers or intervals than"),
        ("0.5", "0,5", "line 15, a start time is '0,5'"),
        ('"3"', '"3', "expected a label"),
        ('"TextGrid"', '"Pitch"', "the header is"),
    ],
)
def test_malformed_file_is_refused(tmp_path, old, new, message):
    path = tmp_path / "clip.TextGrid"
    path.write_text(format_textgrid({"words": WORDS}).replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_tiers(path)


SPEAKER_TIERS = {
    "Wordsworth - words": [("oh", -0.25, 1), ("no", 2, 3)],
    "Wordsworth - phones": [("OW1", -0.25, 1), ("N", 2, 2.5), ("OW1", 2.5, 3)],
    "telephone - words": [("a", 0.5, 0.75)],
    "telephone - phones": [("AH0", 0.5, 0.75)],
}


def test_speaker_tiers_are_merged(write_textgrid):
    grid = TextGrid(write_textgrid(SPEAKER_TIERS), 3)
    for selector in (None, "words", [1, "telephone - words"]):
        assert [word.label for word in grid.marks("word", selector)] == ["oh", "a", "no"]
    assert [phone.label for phone in grid.marks("phone")] == ["OW1", "AH0", "N", "OW1"]
    assert grid.marks("word", "telephone - words") == [("a", 0.5, 0.75)]


def test_corpus_words_get_their_speakers_phones_and_no_negative_time(write_textgrid):
    words = read_timings(write_textgrid(SPEAKER_TIERS).with_suffix(".wav"), 3)
    assert [(word.text, word.start, word.phones) for word in words[:2]] == [
        ("oh", 0, [("OW", 0, 1)]),
        ("a", 0.5, [("AH", 0.5, 0.75)]),
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [(("auto - words", "manual - words"), "not two speakers"), (("words", "words2"), "the tiers")],
)
def test_two_versions_of_one_tier_are_refused(write_textgrid, names, message):
    shifted_words = [(label, start - 0.02, end - 0.02) for label, start, end in WORDS]
    path = write_textgrid(dict(zip(names, (WORDS, shifted_words), strict=True)))
    with pytest.raises(InputError, match=f"{message}.*study.word_tier"):
        TextGrid(path, 3).marks("word")


def test_public_textgrids_agree_with_praatio(public_data):
    paths = sorted(public_data.glob("textgrids/*/*.TextGrid"))
    assert paths
    for path in paths:
        reference = textgrid.openTextgrid(str(path), False, "silence", "rename")
        expected = [[(e.label, e[0], e[-2]) for e in tier.entries] for tier in reference.tiers]
        actual = [[entry for entry in tier.intervals if entry.label] for tier in read_tiers(path)]
        assert actual == expected, path.name
