"""Words and phones from transcript tables and events tables, against planted tokens."""

import math

import numpy as np
import pytest

from heschl.core.errors import InputError
from heschl.core.tables import read_table
from heschl.extract.annotations import heights_of
from heschl.extract.settings import AnnotationSettings
from heschl.formats.soundtracks import Clip, Mark
from heschl.study.marks import Marks
from heschl.study.settings import StudySettings


class UndriftedRecording:
    stretch = 1.0


class TableReader:
    """Reads lines of CSV as the transcript, or the events, of a sound that starts at 0."""

    def __init__(self, directory, is_transcript):
        self._path = directory / "story.csv"
        self._transcripts = "{}.csv" if is_transcript else None

    def read_tokens(self, lines, audio_seconds=30, **settings):
        self._path.write_text("\n".join(lines), encoding="utf-8")
        study = StudySettings(root=self._path.parent, transcripts=self._transcripts, **settings)
        rows = [] if self._transcripts else read_table(self._path, ["onset"])
        played = [(Clip("key", "story.wav", 0, 30, 0, audio_seconds), None)]
        self._marks = Marks(study)
        return self._marks.of_run(rows, played, UndriftedRecording, 0)

    def read_words(self, lines, **settings):
        words = self.read_tokens(lines, **settings)["words"]
        return [(word.label, round(word.onset, 6), round(word.duration, 6)) for word in words]

    def read_labels(self, lines, level="words", **settings):
        return [token.label for token in self.read_tokens(lines, **settings)[level]]

    def read_column(self, lines, column, missing="refuse", **settings):
        words = self.read_tokens(lines, **settings)["words"]
        marks = [Mark(word.label, word.onset, word.duration) for word in words]
        annotation = AnnotationSettings(level="words", columns=[column], missing=missing)
        table = self._marks.values("words", words)
        return heights_of([marks], [table], [], annotation, "lexical")[1][0][:, 1].tolist()


@pytest.fixture(params=[True, False], ids=["transcript", "events"])
def reader(request, tmp_path):
    return TableReader(tmp_path, request.param)


@pytest.fixture
def transcript(tmp_path):
    return TableReader(tmp_path, is_transcript=True)


# Time columns


@pytest.mark.parametrize(
    "lines",
    [
        ["start,end,word", "0.5,1,start", "2,2.25,end"],
        ["word;Onset;Offset", "end;2;2.25", "start;0.5;1"],
        ["xmin,xmax,word", "0.5,1,start", "2,2.25,end"],
        ["start_time,end_time,word", "0.5,1,start", "2,2.25,end", "NA,NA,NA"],
        ["Start (ms),End (ms),word", "500,1000,start", "2000,2250,end"],
        ["onset,duration_ms,word", "0.5,500,start", "2,250,end"],
        ["onset,start,end,word", "0.5,10.5,11,start", "2,12,12.25,end"],
    ],
)
def test_time_column_synonyms_give_seconds(transcript, lines):
    assert transcript.read_words(lines) == [("start", 0.5, 0.5), ("end", 2, 0.25)]


@pytest.mark.parametrize("audio_seconds", [30, 0])
@pytest.mark.parametrize(
    "lines",
    [["start,end,word", "0,20,a", "250,900,b"], ["onset,duration,word", "0,200,a", "0.2,300,b"]],
)
def test_undeclared_milliseconds_are_refused(transcript, lines, audio_seconds):
    with pytest.raises(InputError, match=r"story\.csv, line 3: .*milliseconds"):
        transcript.read_tokens(lines, audio_seconds)


def test_end_before_start_is_refused(transcript):
    with pytest.raises(InputError, match=r"end is 0\.3, before start 2"):
        transcript.read_tokens(["start,end,word", "2,0.3,a"])


def test_negative_onset_is_kept_only_within_rounding(transcript):
    lines = ["onset,word", "-0.3,early", "-1e-04,first"]
    assert transcript.read_words(lines) == [("first", -1e-4, 0)]


def test_single_transcript_is_refused_for_two_stimuli(tmp_path):
    (tmp_path / "words.csv").write_text("onset,word\n1,a")
    marks = Marks(StudySettings(root=tmp_path, transcripts="words.csv"))
    played = [(Clip(name, name, 0, 5, 0, 5), None) for name in ("a.wav", "b.wav")]
    assert len(marks.of_run([], played[:1], UndriftedRecording, 0)["words"]) == 1
    with pytest.raises(InputError, match=r"a single file, .* 'a\.wav' and 'b\.wav'"):
        marks.of_run([], played, UndriftedRecording, 0)


# Missing values


@pytest.mark.parametrize("marker", ["NA", "NaN", "#N/A", "<NA>", "n/a"])
def test_markers_are_missing_and_similar_words_are_not(reader, marker):
    lines = ["onset,duration,word,phone,value", "0,1,?,?,?", "1,?,null,?,2", "2,1,nan,?,?"]
    lines += ["3,1,na,?,1", "4,1,None,?,1", "5,1,?,AH,?"]
    lines = [line.replace("?", marker) for line in lines]
    expected = [("null", 1, 0), ("nan", 2, 1), ("na", 3, 1), ("None", 4, 1)]
    assert reader.read_words(lines) == expected
    assert reader.read_labels(lines, "phones") == ["AH"]
    assert reader.read_column(lines, "value", "zero") == [2, 0, 1, 1]


@pytest.mark.parametrize("marker", ["NA", "nan"])
def test_row_type_distinguishes_marker_from_word(reader, marker):
    lines = ["onset,trial_type,word,stim_file", "0,sound,?,A.WAV", "1,word,NULL,?", "2,word,?,?"]
    lines += ["3,word,CAT,?", "4,response,?,?"]
    lines = [line.replace("?", marker) for line in lines]
    assert reader.read_labels(lines) == ["NULL", marker, "CAT"]


def test_word_named_like_its_sound_file_is_kept(reader):
    lines = ["onset,word,stim_file,rt", "1,NA,audio/NA.wav,NA", "2,CAT,audio/CAT.wav,0.4"]
    assert reader.read_labels(lines) == ["NA", "CAT"]


@pytest.mark.parametrize(
    ("label", "lines"),
    [
        ("NA", ["onset,word", "1,NA", "2,CAT"]),
        ("nan", ["onset,word,value", "1,nan,nan", "2,CAT,1"]),
        ("None", ["onset,word,stim_file", "1,None,a.wav", "2,CAT,"]),
    ],
)
def test_ambiguous_label_needs_missing_labels(reader, label, lines):
    with pytest.raises(InputError, match=f"line 2: word is '{label}'.*study.missing_labels"):
        reader.read_tokens(lines)
    assert reader.read_labels(lines, missing_labels=[]) == [label, "CAT"]
    assert reader.read_labels(lines, missing_labels=[label]) == ["CAT"]


# Token rows

TOKEN_LINES = [
    ",onset,word,token,surprisal,frequency,probability",
    "0,1,cobweb,cob,3,7,0.5",
    "1,1,cobweb,web,0.5,7.0,0.25",
    "2,1,cobweb,web,0.5,7.0,0.25",  # a duplicate but for the index
    "3,2,papa,pa,2,5,0.5",
    "4,2,papa,##pa,2,,0.5",
    "5,3,a,a,1,9,1",
]


def test_token_rows_add_surprisal_and_keep_word_values(reader):
    assert reader.read_labels(TOKEN_LINES) == ["cobweb", "papa", "a"]
    assert reader.read_column(TOKEN_LINES, "surprisal") == [3.5, 4, 1]
    assert reader.read_column(TOKEN_LINES, "frequency") == [7, 5, 9]


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [("product", [0.125, 0.25, 1]), ("mean", [0.375, 0.5, 1]), ("last", [0.25, 0.5, 1])],
)
def test_other_token_values_need_an_aggregate(reader, aggregate, expected):
    with pytest.raises(InputError, match=r"'cobweb', 'papa'.*study\.token_aggregates"):
        reader.read_column(TOKEN_LINES, "probability", "zero")
    aggregates = {"Probability": aggregate}
    assert reader.read_column(TOKEN_LINES, "probability", token_aggregates=aggregates) == expected


def test_word_surprisal_repeated_on_token_rows_is_not_added(reader):
    lines = ["onset,word,token,surprisal", "1,cobweb,cob,3", "1,cobweb,web,3", "2,a,a,1"]
    assert reader.read_column(lines, "surprisal") == [3, 1]


def test_missing_token_surprisal_makes_the_sum_missing(reader):
    lines = [*TOKEN_LINES, "6,4,ago,a,NA,1,1", "7,4,ago,go,2,1,1"]
    with pytest.raises(InputError, match="no 'surprisal' for the words 'ago'"):
        reader.read_column(lines, "surprisal")


@pytest.mark.parametrize(
    "lines",
    [
        ["onset,word,surprisal", "1,cob,3", "1,##web,1", "2,a,2"],
        ["onset,word,surprisal", "1,\u0120cob,3", "1,web,1", "2,\u0120a,2"],
        ["onset,word,surprisal,word_idx", "1,cob,3,0", "1,web,1,0", "2,a,2,1"],
    ],
)
def test_subword_labels_are_joined(reader, lines):
    assert reader.read_labels(lines) == ["cobweb", "a"]
    assert reader.read_column(lines, "surprisal") == [4, 2]


def test_coincident_words_need_a_speaker_column(reader):
    lines = [f"{onset},{word},{word}" for onset in range(3) for word in ("cob", "web")]
    assert len(reader.read_labels(["onset,word,speaker", *lines])) == 6
    with pytest.raises(InputError, match="'cob' and 'web' have the same onset"):
        reader.read_tokens(["onset,word,other", *lines])


# Words on phone rows


def format_phone_rows(words):
    """Return lines with phones of 0.125 s for `words`, given as "word:PHONE PHONE"."""
    lines = ["onset,duration,word,phone,word_length,position,token_number"]
    for index, entry in enumerate(words):
        word, phones = entry.split(":")
        for position, phone in enumerate(phones.split()):
            onset = (len(lines) - 1) / 8
            lines.append(f"{onset},0.125,{word},{phone},{len(word)},{position},{index}")
    return lines


@pytest.mark.parametrize("pause", ["the:SIL", "the:n/a", "<SIL>:<SIL>", "NA:sp"])
def test_word_spans_its_phone_rows(reader, pause):
    lines = format_phone_rows(["the:DH AH", pause, "the:DH IY", "zyx:spn", "end:EH N D"])
    expected = [("the", 0, 0.25), ("the", 0.375, 0.25), ("zyx", 0.625, 0.125), ("end", 0.75, 0.375)]
    assert reader.read_words(lines) == expected
    assert reader.read_labels(lines, "phones") == ["DH", "AH", "DH", "IY", "EH", "N", "D"]
    assert reader.read_column(lines, "word_length") == [3, 3, 3, 3]
    with pytest.raises(InputError, match=r"study\.token_aggregates"):
        reader.read_column(lines, "position")


@pytest.mark.parametrize(
    "words",
    [
        ["that:DH AE T", "that:DH AE T"],
        ["the:DH AH", "the:DH IY"],
        ["I:AY", "I:AY", "I:AY"],
        ["know:N OW", "know:N OW", "I:AY", "know:N OW"],
        ["and:AE N D", "and:AH N", "I:AY", "and:AH N", "a:AH", "and:AE N D"],
        ["murmur:M ER M ER", "did:D IH D", "murmur:M ER M ER", "murmur:M ER M ER"],
        ["cocoa:K OW K OW", "a:AH", "cocoa:K OW K OW"],
        ["3x:TH R TH R", "a:AH", "3x:TH R TH R", "a:AH", "3x:TH R TH R"],
        ["hm:HH AH HH M", "a:AH", "hm:HH AH M"],
        ["a:EY_S", "a:AH_S", "cocoa:K_B OW_I K_I OW_E"],
        ["stop:S T sp AA P", "a:AH", "stop:S T AA P"],
        ["mama:M AA M AH", "DVD:D IY V IY D IY", "22:T W EH N T IY T UW"],
        ["a:AH", "unaligned:n/a", "a:AH", "the:DH AH", "end:EH N D"],
    ],
)
def test_successive_words_get_their_first_phones_onset(reader, words):
    phone_counts = [len(word.split()) for word in words]
    onsets = np.cumsum([0, *phone_counts[:-1]]) / 8
    expected = [(word.split(":")[0], onset) for word, onset in zip(words, onsets, strict=True)]
    assert [word[:2] for word in reader.read_words(format_phone_rows(words))] == expected


def test_ambiguous_repetition_needs_an_index_or_a_setting(reader):
    lines = format_phone_rows(["know:N OW", "know:N OW", "cocoa:K OW K OW"])
    with pytest.raises(InputError, match=r"line 2: the phones N OW N OW .*ambiguous_repeats"):
        reader.read_tokens(lines)
    assert reader.read_labels(lines, ambiguous_repeats="merge") == ["know", "cocoa"]
    assert reader.read_labels(lines, word_rows={"position": 0}) == ["know", "know", "cocoa"]
    lines[0] = lines[0].replace("token_number", "word_index")
    assert reader.read_labels(lines) == ["know", "know", "cocoa"]


def test_filter_that_keeps_whole_words_does_not_multiply_them(reader):
    lines = format_phone_rows(["the:DH AH", "a:AH", "end:EH N D"])
    assert reader.read_labels(lines, word_rows={"word_length": 3}) == ["the", "end"]


def test_word_from_phone_rows_is_placed_by_its_first_offset(tmp_path):
    lines = ["onset,start,word,phone", "1.01,1,the,DH", "1.11,1.1,the,AH"]
    words = TableReader(tmp_path, is_transcript=False).read_words(lines, offset_column="start")
    assert words == [("the", 1, 0)]


def test_unnamed_index_column_is_no_offset(reader):
    assert reader.read_words([",onset,word", "0,0.25,a"]) == [("a", 0.25, 0)]


def test_word_rows_take_precedence_over_phone_rows(reader):
    lines = ["onset,duration,word,phone", "0,1,The,", "0,0.25,the,DH", "0.25,0.25,the,AH"]
    lines += ["0.5,0.5,the,SIL", "1,1,a,", "1,1,a,AH"]
    assert reader.read_words(lines) == [("The", 0, 1), ("a", 1, 1)]


def test_word_on_its_first_phone_row_only(reader):
    lines = ["onset,word,phone", "0,a,EY", "0.1,a,AH", "0.2,end,EH", "0.3,,N", "0.4,,D"]
    assert reader.read_labels(lines) == ["a", "a", "end"]


def test_duplicate_phone_rows_give_one_word_and_one_phone(reader):
    header, *rows = format_phone_rows(["a:AH", "the:DH AH", "end:EH N D"])
    tokens = reader.read_tokens([header, *rows, *rows])
    assert (len(tokens["words"]), len(tokens["phones"])) == (3, 6)
    assert math.isclose(tokens["words"][1].duration, 0.25)
