import pytest

from heschl.core.errors import InputError
from heschl.core.tables import read_table


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(row["text"], row["speaker"]) for row in read_table(path, ["text", "speaker"])]


@pytest.mark.parametrize(
    "text",
    [
        "text,speaker\nnull,01\nné,02\n",
        "\ufeffText;SPEAKER\r\nnull;01\r\n;\r\n\r\nné;02",
        "My corpus, second try\n\nspeaker\ttext\n01\tnull\n02\tné\t\n",
        'text , speaker,,\n"null", "01"\ntext , speaker,,\n né ,02\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("null", "01"), ("né", "02")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,speeker\na,b", "no column 'speaker'. Did you mean 'speeker'"),
        ("text,speaker\na,1,5", "line 2 has 3 cells"),
        ('text,speaker\n"a,1\nb,2\nc",3', "holds other rows"),
        ("text,speaker,Text\na,b,c", "two columns called 'text'"),
        ("text,speaker\nné,1".encode("utf-16"), "not UTF-8"),
        ("", "Add the header"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("marker", ["NA", "nan", "NaN", "#N/A", "<NA>", "N/A"])
def test_markers_are_missing_in_stimulus_and_numeric_columns(tmp_path, marker):
    path = tmp_path / "events.csv"
    text = "onset,duration,stim_file,word\n0,9,a.wav,?\n1,?,?,null\n2,1,?,none\n"
    path.write_text(text.replace("?", marker))
    rows = read_table(path, ["onset"])
    assert [(row["duration"], row["stim_file"], row["word"]) for row in rows] == [
        ("9", "a.wav", ""),
        ("", "", "null"),
        ("1", "", "none"),
    ]
    with pytest.raises(InputError, match=f"duration is '{marker}'"):
        rows[1].number("duration")


@pytest.mark.parametrize("labels", [["NA", "NULL", "NAN", "CAT"], ["nan", "na", "None", "ma"]])
def test_words_that_resemble_markers_are_kept(tmp_path, labels):
    path = tmp_path / "log.csv"
    path.write_text("code,value\n" + "".join(f"{label},n/a\n" for label in labels) + "X,1")
    assert [row["code"] for row in read_table(path, ["code"])][:-1] == labels
