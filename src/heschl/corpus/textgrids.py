"""Word and phone timings from the Praat TextGrid beside each clip."""

from pathlib import Path

from heschl.core.errors import InputError
from heschl.corpus.lexicon import one_word, unstressed
from heschl.formats.corpus import Word
from heschl.phonetics.textgrids import TextGrid, get_speaker


def read_timings(audio: Path, duration: float) -> list[Word]:
    """Return the words of all speakers by start. Times before the audio's start are clipped."""
    path = audio.with_suffix(".TextGrid")
    if not path.is_file():
        raise InputError(f"timings is textgrid, but {path} does not exist. Add it, or use align.")
    grid = TextGrid(path, duration)
    phones_by_speaker = {get_speaker(tier): tier.intervals for tier in grid.list_tiers("phone")}
    words = []
    for tier in grid.list_tiers("word", is_required=True):
        speaker = get_speaker(tier)
        phones = phones_by_speaker[speaker] if speaker in phones_by_speaker else grid.marks("phone")
        for label, start, end in tier.intervals:
            word_phones = [
                (unstressed(phone.label), max(0.0, phone.start), phone.end)
                for phone in phones
                if start <= (phone.start + phone.end) / 2 < end and phone.end > 0
            ]
            if (text := one_word(label)) and end > 0:
                words.append(Word(text, max(0.0, start), end, word_phones))
    return sorted(words, key=lambda word: word.start)
