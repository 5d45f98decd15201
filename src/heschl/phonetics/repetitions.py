"""Telling one word from its repetition, given only the phones of all occurrences."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any

type Pronunciation = tuple[str, ...]


def find_word_starts(
    word: str, phones: Pronunciation, references: Counter[Pronunciation]
) -> list[int] | None:
    """Return the index in `phones` of each occurrence of `word`, or None if that is ambiguous.

    `references` counts the pronunciations of the word elsewhere in the same table.
    """
    # A word in Latin letters seldom has more phones than letters. Digits and other scripts do.
    is_spelled = word.isascii() and not any(map(str.isdigit, word))
    exceeds_spelling = is_spelled and len(phones) > len(word)
    typical_length = median(map(len, references.elements())) if references else 0

    # "murmur" repeats in its spelling too, and is one word.
    repeat_count = _count_periods(phones) // _count_periods(word.casefold())
    if repeat_count > 1 and len(phones) % repeat_count == 0:
        period = len(phones) // repeat_count
        starts = list(range(0, len(phones), period))
        if phones[:period] in references:
            return starts
        if references.total() > 1 and len(phones) <= typical_length:
            return [0]
        if phones in references:  # as in "cocoa"
            return None if exceeds_spelling else [0]
        return starts if exceeds_spelling else None

    # Two occurrences may be pronounced differently, as in DH AH DH IY.
    starts = [index for index, phone in enumerate(phones) if phone == phones[0]]
    parts = [phones[start:stop] for start, stop in pairwise([*starts, len(phones)])]
    lengths = [len(part) for part in parts]
    if len(parts) > 1 and 2 * min(lengths) > max(lengths):
        is_attested = all(part in references for part in parts)
        is_too_long = exceeds_spelling and len(phones) > 1.5 * typical_length
        if is_attested or (is_too_long and min(lengths) == max(lengths)):
            return starts

    if is_spelled and not exceeds_spelling:
        return [0]
    if references and len(phones) >= 2 * typical_length:
        for index in range(1, len(phones)):
            if phones[:index] in references and phones[index:] in references:
                return [0, index]
        return None
    return [0]


def _count_periods(sequence: Sequence[Any]) -> int:
    """Return how often the shortest repeating unit occurs in `sequence`."""
    length = len(sequence)
    for period in range(1, length // 2 + 1):
        if length % period == 0 and sequence[period:] == sequence[:-period]:
            return length // period
    return 1
