"""Rows whose word column holds the sub-word tokens of a language model, at their word's onset."""

import re
from collections import defaultdict

from heschl.core.errors import InputError
from heschl.study.row_merging import LabelledRow

WORD_INDEX_COLUMN = re.compile(r"word[_. ]?(id|idx|index|no|nr|num|number|onset|start)")
# The word-boundary prefixes of WordPiece, GPT-2's byte-pair encoding and SentencePiece.
_TOKEN_PREFIX = re.compile("^(##|\u0120|\u2581)")
_SOURCE_COLUMNS = ("speaker", "talker", "stim_file")
# Coincident words of unnamed speakers are rare, whereas tokenisers split many words.
_MAX_COINCIDENT_FRACTION = 0.05
_MAX_COINCIDENT_COUNT = 2


def join_subword_labels(words: list[LabelledRow]) -> list[LabelledRow]:
    """Give all rows of a word's tokens the word as their label."""
    if len({row["onset"] for _, row in words}) == len(words):
        return words
    groups: dict[tuple[str, ...], list[LabelledRow]] = defaultdict(list)
    index_columns = list(filter(WORD_INDEX_COLUMN.fullmatch, words[0][1].cells))
    key_columns = ["onset", "duration", *_SOURCE_COLUMNS, *index_columns]
    for label, row in words:
        groups[tuple(row[column] for column in key_columns)].append((label, row))

    joined_words: list[LabelledRow] = []
    coincident_groups = []
    has_prefixes = any(_TOKEN_PREFIX.match(label) for label, _ in words)
    for group in groups.values():
        labels = [label for label, _ in group]
        is_split = len(set(labels)) > 1
        if has_prefixes or (is_split and index_columns):
            parts = labels if is_split else labels[:1]
            word = "".join(_TOKEN_PREFIX.sub("", part) for part in parts)
            joined_words += [(word, row) for _, row in group]
            continue
        joined_words += group
        if is_split:
            coincident_groups.append(group)
    if len(coincident_groups) > max(_MAX_COINCIDENT_COUNT, _MAX_COINCIDENT_FRACTION * len(groups)):
        group = coincident_groups[0]
        raise InputError(
            f"{group[0][1].where}: {' and '.join(repr(label) for label, _ in group)} have the same "
            f"onset, as do {len(coincident_groups) - 1} other groups of rows. If they are tokens "
            "of one word, add a column word_index or set study.word_column to the whole word. If "
            "they are different speakers' words, add a column speaker."
        )
    return joined_words
