"""Check every clip of a corpus and write its index. The audio stays where it is."""

from collections import Counter, defaultdict

from heschl.core import paths
from heschl.core.audio import read_sound
from heschl.core.console import progress, say
from heschl.core.errors import InputError
from heschl.core.files import require_tracked
from heschl.core.names import DEFAULT_CORPUS
from heschl.core.params import Params
from heschl.corpus import lexicon
from heschl.corpus.alignment import Aligner
from heschl.corpus.layouts import LAYOUTS, Entry
from heschl.corpus.settings import CorpusSettings
from heschl.corpus.splits import hold_out
from heschl.corpus.textgrids import read_timings
from heschl.formats.corpus import SPLITS, Clip, write_corpus

MAX_CLIPS = 2_000_000


def run(params: Params, name: str = DEFAULT_CORPUS) -> None:
    key = "corpus" if name == DEFAULT_CORPUS else f"corpora.{name}"
    settings = params.section(key, CorpusSettings)
    entries = list_entries(settings, key)
    root = settings.root
    dictionary = lexicon.read_dictionary(root / settings.dictionary) if settings.dictionary else {}
    aligner = Aligner(dictionary) if settings.timings == "align" else None

    heard: dict[str, Counter[str]] = defaultdict(Counter)  # each word's pronunciations
    seen: dict[str, Entry] = {}
    seconds, untimed = 0.0, []
    channel = settings.stereo_channel
    with write_corpus(paths.corpus(name), root, len(entries), channel) as out:
        for entry in progress(entries, f"Reading {root}"):
            sound = read_sound(root / entry.audio, entry.where, channel, f"{key}.stereo_channel")
            first = seen.setdefault(digest := sound.digest(), entry)
            if first.split != entry.split:
                raise InputError(
                    f"{entry.where}: {entry.audio} ({entry.split}) is the same sound as "
                    f"{first.audio} ({first.split}), which flatters the error rate. Remove one."
                )
            words = aligner(sound, entry.text) if aligner else []
            if settings.timings == "textgrid":
                words = read_timings(root / entry.audio, sound.duration)
            for word in words:
                if word.phones:
                    heard[word.text][" ".join(phone for phone, _, _ in word.phones)] += 1
            if settings.timings != "none" and [word.text for word in words] != entry.text.split():
                untimed.append(entry.audio)
            seconds += sound.duration
            out.add(
                Clip(entry.audio, entry.text, entry.speaker, entry.split, digest, sound.rate, words)
            )

        vocabulary = {word for entry in entries for word in entry.text.split()} | set(heard)
        known = {
            word: ways.most_common(1)[0][0].split() for word, ways in heard.items()
        } | dictionary
        if known:
            out.set_lexicon(_lexicon(vocabulary, known, aligner.guessed if aligner else set()))
        if settings.embeddings:
            out.set_embeddings(lexicon.read_embeddings(root / settings.embeddings, vocabulary))

    counts = Counter(entry.split for entry in entries)
    say(f"{seconds / 60:.1f} min; clips: {', '.join(f'{counts[s]} {s}' for s in SPLITS)}.")
    trained, tested = (
        {e.speaker for e in entries if e.split == s} - {""} for s in ("train", "test")
    )
    if tested:
        say(f"{len(trained & tested)} of {len(tested)} test speakers are also trained on.")
    if untimed:
        say(f"{len(untimed)} clips, such as {untimed[0]}, lack timings for some of their text.")


def _lexicon(
    vocabulary: set[str], known: dict[str, list[str]], guessed: set[str]
) -> dict[str, list[str]]:
    """Each word's phones. Guesses are ARPAbet, so they are never mixed with another alphabet."""
    phones = {word: known[word] for word in vocabulary & set(known)}
    if lexicon.is_arpabet(known):
        guesses = {w: own for w in vocabulary - set(known) if (own := lexicon.pronounce(w, known))}
        phones, guessed = phones | guesses, guessed | set(guesses)
    if guessed:
        say(f"Guessed the phones of {len(guessed)} words: {', '.join(sorted(guessed)[:10])}.")
    return phones


def list_entries(settings: CorpusSettings, key: str) -> list[Entry]:
    if not settings.root.is_dir():
        raise InputError(f"{key}.root is {settings.root}, which is not a folder. Correct it.")
    entries = list(LAYOUTS[settings.format](settings))
    if not 0 < len(entries) <= MAX_CLIPS:
        raise InputError(
            f"{key}: {settings.root} has {len(entries)} clips in the format {settings.format}, "
            f"and needs 1 to {MAX_CLIPS}. Check the root and the format."
        )
    for entry in entries:
        require_tracked(settings.root / entry.audio, settings.root)
        text = lexicon.normalise(entry.text)
        if not text:
            raise InputError(f"{entry.where}: text is {entry.text!r}. Give the clip's words.")
        entry.text = lexicon.one_word(text) if len(entry.text.split()) == 1 else text
    hold_out(entries, settings, key)
    return entries
