"""What pocketsphinx itself does: cepstra, and recognising words."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import require_extra
from heschl.dsp.level import FLOOR_RMS

AUDIO_RATE, FRAME_RATE = 16_000, 100
WINDOW = 0.025625  # seconds of audio in a frame; frame i starts at i / FRAME_RATE
_PAD = AUDIO_RATE // 5  # samples of silence around a word, which the model expects


def model_folder() -> Path:
    return Path(require_extra("pocketsphinx", "align").Config()["hmm"])


def decoder(**options: Any) -> Any:
    return require_extra("pocketsphinx", "align").Decoder(lm=None, loglevel="FATAL", **options)


def decode(recogniser: Any, audio: NDArray, seed: int = 0) -> None:
    """Run over a waveform at the standard level. The model has no state for digital silence."""
    noise = np.random.default_rng(seed).standard_normal(len(audio), np.float32)
    samples = np.rint(np.clip(audio + FLOOR_RMS * noise, -1, 1) * 32767).astype("<i2")
    recogniser.start_utt()
    recogniser.process_raw(samples.tobytes(), full_utt=True)
    recogniser.end_utt()


def cepstra(audio: NDArray, seed: int = 0) -> NDArray[np.float32]:
    """Return (frames, 13), without any mean taken off."""
    with TemporaryDirectory() as folder:
        # Only a search writes cepstra, so run the cheapest: one word, and hardly any Gaussians.
        recogniser = decoder(mfclogdir=folder, dict=None, ds=10**6, topn=1)
        recogniser.add_word("a", "AH")
        recogniser.add_keyphrase("a", "a")
        recogniser.activate_search("a")
        decode(recogniser, audio, seed)
        del recogniser  # which closes the file
        (path,) = Path(folder).iterdir()
        return np.fromfile(path, ">f4", offset=4).astype(np.float32).reshape(-1, 13)


def recognise(
    tokens: Iterable[tuple[str, NDArray]], vocabulary: Sequence[str], mean: NDArray
) -> list[bool]:
    """Whether each (word, waveform) is told from the rest of the vocabulary.

    Words that the dictionary lacks are passed over, and a homophone counts as right.
    """
    recogniser = decoder(bestpath=False)
    sounds = {word: phones for word in vocabulary if (phones := recogniser.lookup_word(word))}
    if not sounds:
        return []
    choices = [(0, 1, 1 / len(sounds), word) for word in sounds]
    recogniser.add_fsg("words", recogniser.create_fsg("words", 0, 1, choices))
    recogniser.activate_search("words")
    results = []
    for word, audio in tokens:
        if word in sounds:
            fix_mean(recogniser, mean)
            decode(recogniser, np.pad(audio, _PAD))
            heard = recogniser.hyp()
            results.append(heard is not None and sounds.get(heard.hypstr) == sounds[word])
    return results


def fix_mean(recogniser: Any, mean: NDArray) -> None:
    """Have the next utterance lose this cepstral mean, and not its own."""
    recogniser.config["cmn"] = "live"
    recogniser.reinit_feat()
    recogniser.set_cmn(",".join(f"{value:.5f}" for value in mean))
