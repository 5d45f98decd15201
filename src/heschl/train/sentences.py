"""Training a continuous recogniser on whole clips, in batches of similar length."""

from collections.abc import Iterator
from itertools import count, islice, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import edit_distance

from heschl.core.console import say
from heschl.core.errors import InputError
from heschl.formats.corpus import SPLITS, Corpus
from heschl.nets.frontend import FRAME_RATE
from heschl.nets.recogniser import Recogniser
from heschl.nets.settings import NetSettings
from heschl.train.augment import Ear, vary
from heschl.train.settings import TrainSettings
from heschl.train.spectra import QUIET, Spectra

SPACE = " "
MAX_SECONDS = 120
_LEAD, _TAIL = 10, 30  # frames of silence; a causal network needs time to finish its last word
_PATIENCE = 5  # frames of speech before the first symbol may be said


def bucketed(lengths: NDArray, size: int, rng: np.random.Generator) -> list[NDArray]:
    """One pass over the clips in full batches. Lengths are jittered, so batches change."""
    order = np.argsort(lengths * rng.uniform(0.85, 1.15, len(lengths)))
    extra = rng.integers(len(order), size=-len(order) % size)
    places = np.sort(np.concatenate([np.arange(len(order)), extra]))
    return list(rng.permutation(order[places].reshape(-1, size)))


class SentenceTask:
    def __init__(
        self, corpus: Corpus, spectra: Spectra, net: NetSettings, settings: TrainSettings
    ) -> None:
        self._corpus, self._spectra, self._net, self._settings = corpus, spectra, net, settings
        self._texts, splits = zip(*((c.text, SPLITS.index(c.split)) for c in corpus), strict=True)
        words = (word for text in self._texts for word in text.split())
        if net.symbols == "phones" and (lacking := {w for w in words if w not in corpus.lexicon}):
            raise InputError(
                f"net.symbols is phones, but {len(lacking)} words of {corpus.root} have none, such "
                f"as {min(lacking)!r}. Spell out numbers, and set or extend its dictionary."
            )
        if spectra.frames.max() > MAX_SECONDS * FRAME_RATE:
            audio = corpus[int(spectra.frames.argmax())].audio
            raise InputError(f"{corpus.root / audio} is longer than {MAX_SECONDS} s. Split it.")
        self._clips = {s: np.flatnonzero(np.equal(splits, i)) for i, s in enumerate(SPLITS)}
        self.vocabulary = sorted({s for i in self._clips["train"].tolist() for s in self._spell(i)})
        self._numbers = {symbol: i for i, symbol in enumerate(self.vocabulary, 1)}
        if net.output == "ctc":
            self._check_room()

    def _check_room(self) -> None:
        """CTC needs a frame for each symbol, and a blank between two that are the same."""
        spectra, crowded = self._spectra, 0
        for i, frames in enumerate(spectra.frames - spectra.audible[:, 0]):
            symbols = self._spell(i)
            needed = len(symbols) + sum(a == b for a, b in pairwise(symbols))
            crowded += needed > (frames + _TAIL - _PATIENCE) // self._net.stride
        problem = f"{crowded} of {len(spectra.frames)} clips have more symbols than frames"
        if crowded > 0.02 * len(spectra.frames):
            raise InputError(f"net.stride is {self._net.stride}, so {problem}. Lower it.")
        if crowded:
            say(f"{problem}. They teach nothing, and count as errors in a test.")

    def _spell(self, clip: int) -> list[str]:
        """A clip's symbols, with a space after each word."""
        phones = self._corpus.lexicon if self._net.symbols == "phones" else {}
        return [s for word in self._texts[clip].split() for s in [*phones.get(word, word), SPACE]]

    def patterns(self) -> None:
        return None

    def sample(self, rng: np.random.Generator) -> NDArray:
        """Some training frames, to calibrate the front end on."""
        clips = rng.choice(self._clips["train"], 100).tolist()
        return np.concatenate([self._spectra.read(clip) for clip in clips])

    def losses(
        self, network: Recogniser, ear: Ear, seed: int, step: int, rows: range
    ) -> Iterator[Tensor]:
        """Yield the mean loss of `rows` of each batch from `step` on."""
        clips, settings = self._clips["train"], self._settings
        first, skip = divmod(step, -(-len(clips) // settings.batch))
        batches = (
            batch
            for epoch in count(first)
            for batch in bucketed(
                self._spectra.frames[clips], settings.batch, np.random.default_rng([seed, epoch])
            )
        )
        for number, batch in enumerate(islice(batches, skip, None), step):
            own = clips[batch[rows]]
            rngs = [np.random.default_rng([seed, number, row, 1]) for row in rows]
            heard = [
                vary(self._spectra.read(i), settings, r) for i, r in zip(own, rngs, strict=True)
            ]
            yield self._encode(network, ear, own, heard, rngs, settings.masks)[0].mean()

    def _encode(
        self,
        network: Recogniser,
        ear: Ear,
        clips: NDArray,
        heard: list[NDArray],
        rngs: list[np.random.Generator],
        masks: float,
    ) -> tuple[Tensor, list[Tensor]]:
        """Return each clip's loss per symbol, and its states in the last layer."""
        stride = self._net.stride
        frames = [(_LEAD + len(spectrum) + _TAIL) // stride for spectrum in heard]
        spectra = np.full((len(heard), max(frames) * stride, self._net.bands), QUIET, np.float32)
        for row, spectrum in zip(spectra, heard, strict=True):
            row[_LEAD : _LEAD + len(spectrum)] = spectrum
        hidden = network(ear.hear(spectra, rngs, masks))[0][-1]
        known = self._numbers
        targets = [torch.tensor([known[s] for s in self._spell(i) if s in known]) for i in clips]
        lengths = torch.tensor([len(target) for target in targets], device=ear.device)
        padded = pad_sequence(targets, batch_first=True).to(ear.device)
        # Left free, a causal network settles for guessing the first symbol before it has heard
        # anything. So it must stay silent until the speech has begun.
        onsets = lengths.new_tensor([(_LEAD + _onset(spectrum)) // stride for spectrum in heard])
        times = torch.arange(hidden.shape[1], device=ear.device)
        left = lengths.new_tensor(frames) - onsets
        later = (onsets[:, None] + times[: left.max()]).clamp(max=times[-1])
        spoken = hidden.take_along_dim(later[..., None], dim=1)
        loss = network.head.loss(spoken, left, padded, lengths)
        loss = loss - (network.head.silence(hidden) * (times < onsets[:, None])).sum(1)
        return loss / lengths, [states[:n] for states, n in zip(hidden, frames, strict=True)]

    def evaluate(self, network: Recogniser, ear: Ear, split: str) -> dict[str, float]:
        """Greedy decoding, with no lexicon and no language model."""
        rng, clips = np.random.default_rng(0), self._clips[split]
        clips = clips[np.argsort(self._spectra.frames[clips], kind="stable")]
        totals = np.zeros(5)
        for batch in np.array_split(clips, -(-len(clips) // self._settings.batch)):
            heard = [self._spectra.read(i) for i in batch]
            losses, states = self._encode(network, ear, batch, heard, [rng] * len(batch), 0)
            for clip, loss, own in zip(batch, losses.tolist(), states, strict=True):
                said = _words([self.vocabulary[n - 1] for n in network.head.decode(own)])
                truth = _words(self._spell(clip))
                symbols = [[s for word in words for s in word] for words in (truth, said)]
                errors = edit_distance(truth, said), edit_distance(*symbols)
                totals += (*errors, loss, len(truth), len(symbols[0]))
        rates = totals[:3] / (totals[3], totals[4], len(clips))
        return dict(zip(("wer", "symbol_error_rate", "loss"), rates.tolist(), strict=True))


def _onset(spectrum: NDArray) -> int:
    """The frame 50 ms after a clip first comes within 20 dB of its loudest."""
    power = np.exp(spectrum).sum(1)
    return int(np.argmax(power >= power.max() / 100)) + _PATIENCE


def _words(symbols: list[str]) -> list[list[str]]:
    words: list[list[str]] = [[]]
    for symbol in symbols:
        if symbol == SPACE:
            words.append([])
        else:
            words[-1].append(symbol)
    return [word for word in words if word]
