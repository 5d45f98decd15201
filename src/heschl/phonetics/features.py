"""The table of phones by features. Heschl's own is for English, in ARPAbet and IPA."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from heschl.core.errors import InputError
from heschl.core.tables import read_table
from heschl.phonetics.allophones import Features, derive_features

ENGLISH = Path(__file__).with_name("features.csv")


class PhoneTable:
    """A row for each `phone`, optionally its `ipa` spellings, and a column for each feature."""

    def __init__(self, path: Path = ENGLISH) -> None:
        rows = read_table(path, ["phone"])
        columns = [name for row in rows for name in row.cells]
        self.features = [n for n in dict.fromkeys(columns) if n not in ("", "phone", "ipa")]
        if not self.features:
            raise InputError(f"{path} has no features. Add a column of numbers for each.")
        # In another language, an allophone of English may be a phoneme with other features.
        self._derives_allophones = path == ENGLISH
        self.rows: dict[str, list[float]] = {}
        self._features_by_ipa: dict[str, Features] = {}
        for row in rows:
            phone = _normalise_label(row["phone"])
            if phone in self.rows:
                raise InputError(f"{row.where}: {phone!r} has two rows. Remove one.")
            features = {name: row.number(name) for name in self.features}
            self.rows[phone] = list(features.values())
            self._features_by_ipa |= dict.fromkeys(_normalise_label(row["ipa"]).split(), features)

    def look_up(self, phones: Iterable[str]) -> dict[str, list[float]]:
        """Return the features of those `phones` that the table has.

        All are read in one alphabet, since y is a glide in ARPAbet and a vowel in IPA.
        """
        spellings = {phone: _normalise_label(phone) for phone in set(phones)}
        readings = []
        for find_row in (self._find_plain, self._find_arpabet, self._find_ipa):
            rows = {phone: find_row(spelling) for phone, spelling in spellings.items()}
            readings.append({phone: row for phone, row in rows.items() if row is not None})
        exact_rows = {
            phone: self.rows[spelling]
            for phone, spelling in spellings.items()
            if spelling in self.rows
        }
        return max(readings, key=len) | exact_rows

    def _find_plain(self, label: str) -> list[float] | None:
        return self.rows.get(_strip_modifiers(label))

    def _find_arpabet(self, label: str) -> list[float] | None:
        return self.rows.get(re.sub("[012]$", "", _strip_modifiers(label)).upper())

    def _find_ipa(self, label: str) -> list[float] | None:
        symbol = _strip_modifiers(label)
        if self._derives_allophones:
            features = derive_features(symbol, self._features_by_ipa)
        else:
            features = self._features_by_ipa.get(symbol)
        return None if features is None else [float(value) for value in features.values()]


def _normalise_label(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def _strip_modifiers(label: str) -> str:
    """Remove the position in the word, stress marks, length, tie bars and aspiration."""
    return re.sub(r"_[BIES]$|[\u02c8\u02cc\u02d0\u0361\u02b0]", "", label)
