# ruff: noqa: RUF001
import unicodedata

import pytest

from heschl.core.errors import InputError
from heschl.phonetics.features import PhoneTable


def present(table, phones, phone):
    values = table.look_up(phones)[phone]
    return {name for name, value in zip(table.features, values, strict=True) if value}


@pytest.mark.parametrize("spellings", [["M", "AH0"], ["m_B", "ah_E"], ["m", "ə"]])
def test_alphabets_agree(spellings):
    nasal, vowel = (present(PhoneTable(), spellings, phone) for phone in spellings)
    assert nasal == {"sonorant", "voiced", "labial", "nasal"}
    assert vowel == {"sonorant", "voiced", "syllabic", "central", "open_mid"}


def test_an_ipa_vowel_is_not_taken_for_an_arpabet_glide():
    assert "y" in PhoneTable().look_up(["y", "eh", "s"])
    assert set(PhoneTable().look_up(["y", "ʃ", "ɛ", "s"])) == {"ʃ", "ɛ", "s"}


def test_a_table_of_ones_own(tmp_path):
    (path := tmp_path / "phones.csv").write_text("Phone;Round\ny;1\nY;0\n")
    assert PhoneTable(path).look_up(["y", "Y", "x"]) == {"y": [1], "Y": [0]}
    path.write_text("phone,round\ny,1\ny,0\n")
    with pytest.raises(InputError, match="line 3: 'y' has two rows"):
        PhoneTable(path)


# The union of the Montreal Forced Aligner's US and UK English phone sets, by phonetic class.
MFA_CLASSES = {
    "stop": "b bʲ c cʰ cʷ d dʲ d̪ k kʰ kʷ p pʰ pʲ pʷ t tʰ tʲ tʷ t̪ ɟ ɟʷ ɡ ɡʷ ʔ ɾ ɾʲ",
    "affricate": "dʒ tʃ d͡ʒ t͜ʃ",
    "fricative": "f fʲ fʷ h s v vʲ vʷ z ç ð ʃ ʒ θ",
    "nasal": "m mʲ m̩ n n̩ ŋ ɱ ɲ ɾ̃",
    "approximant": "j l w ɫ ɫ̩ ɹ ʎ",
    "vowel": "a aj aw e ej i iː ow æ ɐ ɑ ɑː ɒ ɒː ɔj ə əw ɚ ɛ ɛː ɜ ɜː ɝ ɪ ʉ ʉː ʊ",
}
MFA_PHONES = " ".join(MFA_CLASSES.values()).split()


def test_mfa_phones_have_their_manner_and_syllabicity():
    table = PhoneTable()
    for manner, phones in MFA_CLASSES.items():
        for phone in phones.split():
            features = present(table, MFA_PHONES, phone)
            assert features & set(MFA_CLASSES) == {manner} - {"vowel"}, phone
            assert ("syllabic" in features) == (manner == "vowel" or "\u0329" in phone), phone


@pytest.mark.parametrize(
    ("phone", "expected"),
    [
        ("cʰ", "obstruent dorsal stop"),
        ("ɟʷ", "obstruent voiced dorsal stop"),
        ("ʔ", "obstruent stop"),
        ("ç", "obstruent dorsal fricative"),
        ("d̪_B", "obstruent voiced coronal stop"),
        ("ɱ", "sonorant voiced labial nasal"),
        ("ɾ̃", "sonorant voiced coronal nasal"),
        ("ɫ̩", "sonorant voiced syllabic coronal approximant"),
        ("ɒː", "sonorant voiced syllabic back open rounded"),
        ("ĩ", "sonorant voiced syllabic front close nasal"),
        ("aɪ̯", "sonorant voiced syllabic front open"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_allophone_features(phone, expected, form):
    label = unicodedata.normalize(form, phone)
    assert present(PhoneTable(), [label, "ə"], label) == set(expected.split())


def test_unknown_symbols_and_diacritics_get_no_features():
    assert set(PhoneTable().look_up(["ə", "spn", "ʁ", "kʼ", "ʲ", "\u0303"])) == {"ə"}


def test_custom_table_derives_no_allophones_and_normalises_unicode(tmp_path):
    (path := tmp_path / "phones.csv").write_text("phone,ipa,nasal\nA,ã,1\nT,t,0\n", "utf-8")
    assert PhoneTable(path).look_up(["a\u0303", "t", "tʲ"]) == {"a\u0303": [1], "t": [0]}
