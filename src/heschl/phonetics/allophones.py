# ruff: noqa: RUF001
"""Features of narrow IPA transcriptions of English, such as the Montreal Forced Aligner's."""

import unicodedata
from collections.abc import Mapping

type Features = dict[str, float]

# Each symbol's nearest phone in features.csv, and the features in which it differs.
_ALLOPHONES: dict[str, tuple[str, Features]] = {
    "c": ("k", {}),
    "ɟ": ("ɡ", {}),
    "ʈ": ("t", {}),
    "ɖ": ("d", {}),
    "ʔ": ("t", {"coronal": 0}),
    "ʧ": ("tʃ", {}),
    "ʤ": ("dʒ", {}),
    "c\u0327": ("h", {"dorsal": 1}),  # ç in NFD
    "x": ("h", {"dorsal": 1}),
    "ɦ": ("h", {"voiced": 1}),
    "ɱ": ("m", {}),
    "ɲ": ("n", {"dorsal": 1}),
    "ɾ\u0303": ("n", {}),  # the nasal flap of "winter"
    "ʎ": ("l", {"dorsal": 1}),
    "ɻ": ("ɹ", {}),
    "ʋ": ("w", {"dorsal": 0}),
    "ʍ": ("w", {"voiced": 0}),
    "ɒ": ("ɑ", {"rounded": 1}),
    "ɨ": ("ɪ", {"front": 0, "central": 1}),
    "ᵻ": ("ɪ", {"front": 0, "central": 1}),
    # A diphthong has the features of its first vowel, as in features.csv.
    "ɪə": ("ɪ", {}),
    "eə": ("ɛ", {}),
    "ɛə": ("ɛ", {}),
    "ʊə": ("ʊ", {}),
}
_FEATURE_DIACRITICS: dict[str, Features] = {
    "\u0329": {"syllabic": 1},
    "\u030d": {"syllabic": 1},
    "\u0303": {"nasal": 1},
    "\u0325": {"voiced": 0},
    "\u030a": {"voiced": 0},
    "\u032c": {"voiced": 1},
}
# No feature encodes these: stress, length, aspiration, secondary articulation, rhoticity, then
# the combining tie bars, dental, unreleased and extra-short.
_NEUTRAL_DIACRITICS = "ˈˌːˑʰʲʷˠ˞\u0361\u035c\u032a\u031a\u0306"
_OFFGLIDE = "\u032f"


def derive_features(label: str, features_by_symbol: Mapping[str, Features]) -> Features | None:
    """Return the features of `label`, or None if its symbol or a diacritic is unknown."""
    characters = unicodedata.normalize("NFD", label)
    symbol = "".join(c for c in characters if c not in _NEUTRAL_DIACRITICS)
    if len(symbol) > 2:
        symbol = symbol.removesuffix(_OFFGLIDE)
    changes: Features = {}
    while symbol not in _ALLOPHONES and symbol[-1:] in _FEATURE_DIACRITICS:
        changes |= _FEATURE_DIACRITICS[symbol[-1]]
        symbol = symbol[:-1]
    base_symbol, base_changes = _ALLOPHONES.get(symbol, (symbol, {}))
    if base_symbol not in features_by_symbol:
        return None
    return features_by_symbol[base_symbol] | base_changes | changes
