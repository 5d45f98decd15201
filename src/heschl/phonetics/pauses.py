"""The labels that aligners give to intervals without a word or a phone."""

_SILENCE_LABELS = {"", "sil", "sp", "pau", "#", "h#", "<eps>", "<sil>", "<sp>", "<p:>", "{sl}"}
# Kaldi appends the position in the word to every phone.
_POSITION_SUFFIXES = ("", "_b", "_i", "_e", "_s")
SILENCES = frozenset(
    _SILENCE_LABELS | {"!sil", "[sil]"} | {f"sil{suffix}" for suffix in _POSITION_SUFFIXES}
)
# `spn` spans a word that the aligner's dictionary lacks: it is speech, but no phone.
PAUSES = SILENCES | {f"spn{suffix}" for suffix in _POSITION_SUFFIXES}
