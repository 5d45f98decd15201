"""Parser for Praat's long and short text formats of a TextGrid.

Both are the same sequence of numbers and quoted strings; the long format adds field names, which
carry no information. praatio's parser drops minus signs and rejects rounding overlaps.
"""

import codecs
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from heschl.core.errors import InputError
from heschl.core.missing_cells import is_number

_TOKEN = re.compile(
    r"""
    "(?P<string>(?:[^"]++|"")*+)"   # a quotation mark inside a string is doubled
    | (?P<number>[-+.\d][^\s"!]*)
    | ![^\n]*                       # a comment
    | \[[^\]\n]*\]                  # an index
    | [^\s"=\[!]+                   # a field name or a flag
    """,
    re.VERBOSE,
)


class Interval(NamedTuple):
    label: str
    start: float
    end: float  # equal to `start` in a point tier


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: list[Interval]


def read_tiers(path: Path) -> list[Tier]:
    tokens = _TokenStream(path)
    file_type = tokens.read_string("the file type")
    object_class = tokens.read_string("the object class")
    if not file_type.startswith("ooTextFile") or object_class != "TextGrid":
        raise tokens.create_error(f"the header is {file_type!r}, {object_class!r}")
    tokens.read_number("xmin")
    tokens.read_number("xmax")
    # A TextGrid without tiers ends here.
    tier_count = 0 if tokens.is_exhausted else tokens.read_count("the number of tiers")
    tiers = [_read_tier(tokens) for _ in range(tier_count)]
    if not tokens.is_exhausted:
        raise tokens.create_error("it has more tiers or intervals than its size fields declare")
    return tiers


def _read_tier(tokens: _TokenStream) -> Tier:
    tier_class = tokens.read_string("a tier's class")
    if tier_class not in ("IntervalTier", "TextTier"):
        raise tokens.create_error(f"a tier's class is {tier_class!r}")
    name = tokens.read_string("a tier's name")
    tokens.read_number("xmin")
    tokens.read_number("xmax")
    intervals = []
    for _ in range(tokens.read_count(f"the size of tier {name!r}")):
        start = tokens.read_number("a start time")
        end = tokens.read_number("an end time") if tier_class == "IntervalTier" else start
        intervals.append(Interval(tokens.read_string("a label"), start, end))
    return Tier(name, intervals)


class _TokenStream:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _read_text(path)
        self._matches = (match for match in _TOKEN.finditer(self._text) if match.lastgroup)
        self._next_match = next(self._matches, None)
        self._position = 0  # of the last token that was read

    @property
    def is_exhausted(self) -> bool:
        return self._next_match is None

    def read_string(self, description: str) -> str:
        return self._read_token("string", description).replace('""', '"').strip()

    def read_number(self, description: str) -> float:
        text = self._read_token("number", description)
        if not is_number(text) or not math.isfinite(float(text)):
            raise self.create_error(f"{description} is {text!r}, not a number such as 1.25")
        return float(text)

    def read_count(self, description: str) -> int:
        count = self.read_number(description)
        if count < 0 or not count.is_integer():
            raise self.create_error(f"{description} is {count:g}")
        return int(count)

    def create_error(self, cause: str) -> InputError:
        line_number = self._text.count("\n", 0, self._position) + 1
        return InputError(
            f"{self._path} is not a TextGrid: at line {line_number}, {cause}. "
            "Correct it, or save it again from Praat as a text file."
        )

    def _read_token(self, token_type: str, description: str) -> str:
        match = self._next_match
        if match is None:
            raise self.create_error(f"the file ends before {description}")
        self._position = match.start()
        if match.lastgroup != token_type:
            raise self.create_error(f"expected {description}, but found {match[0][:40]}")
        self._next_match = next(self._matches, None)
        return match[token_type]


def _read_text(path: Path) -> str:
    """Praat saves a file that has non-ASCII labels as UTF-16 with a byte-order mark."""
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        return re.sub(r"\r\n?", "\n", content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not a TextGrid in UTF-8 or UTF-16. Save it as a text file in UTF-8."
        ) from None
