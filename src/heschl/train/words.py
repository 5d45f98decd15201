"""Training on words joined into streams, half of them after a pause (Brodbeck et al. 2025)."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.core.errors import InputError
from heschl.formats.corpus import SPLITS, Clip, Corpus
from heschl.nets.frontend import FRAME_RATE
from heschl.nets.recogniser import Recogniser
from heschl.nets.settings import NetSettings
from heschl.nets.word_head import SILENCE, sparse_patterns
from heschl.train.augment import Ear, vary
from heschl.train.settings import TrainSettings
from heschl.train.spectra import QUIET, Spectra

_PAUSE = (20, 50)  # frames
_ENDING = 10  # frames: a word is named in its last 100 ms, and competitors are allowed before
_WORDS_IN_STREAM, _STREAMS = 8, 32
MAX_WORDS = 100_000

Stretch = tuple[NDArray, NDArray]  # log spectrum, and for each frame: label, frames to word end


class WordTask:
    def __init__(
        self, corpus: Corpus, spectra: Spectra, net: NetSettings, settings: TrainSettings
    ) -> None:
        self._corpus, self._spectra, self._net, self._settings = corpus, spectra, net, settings
        training = (
            _spans(c, spectra.audible[i]) for i, c in enumerate(corpus) if c.split == "train"
        )
        self.vocabulary = sorted({word for spans in training for word, _, _ in spans})
        labels = {word: i for i, word in enumerate(self.vocabulary)}
        # Rows of clip, first frame, last frame and label. A word never trained on has none.
        rows: dict[str, list[NDArray]] = {split: [] for split in SPLITS}
        for i, clip in enumerate(corpus):
            spans, top = _spans(clip, spectra.audible[i]), spectra.frames[i]
            own = [
                (i, a, min(b, top), labels.get(w, SILENCE)) for w, a, b in spans if a < min(b, top)
            ]
            rows[clip.split].append(np.array(own, np.int32).reshape(-1, 4))
        self._tokens = {split: np.concatenate(rows[split]) for split in SPLITS}
        untimed = sum(not len(own) for split in SPLITS for own in rows[split])
        if untimed and not any(clip.words for clip in corpus):
            raise InputError(
                f"{untimed} clips of {corpus.root} hold several words, and net.output is "
                f"{net.output}. Set the corpus's timings to textgrid or align, or use ctc."
            )
        if not all(map(len, self._tokens.values())) or len(labels) > MAX_WORDS:
            raise InputError(
                f"{corpus.root} needs timed words in every split, and at most {MAX_WORDS} "
                f"different ones. It has {len(labels)}. Check its timings, or use ctc."
            )
        self._unseen = {s: float(np.mean(self._tokens[s][:, 3] == SILENCE)) for s in SPLITS}
        if (share := max(self._unseen.values())) > 0.9:
            raise InputError(
                f"{share:.0%} of the held-out words of {corpus.root} are never trained on. Its "
                f"words are like {self.vocabulary[0]!r}: check that they name nothing but the word."
            )

    def patterns(self) -> Tensor | None:
        """Each word's target, unless targets are localist."""
        net = self._net
        if net.output == "sparse":
            return sparse_patterns(len(self.vocabulary), net.sparse_units, net.sparse_active)
        if net.output == "localist":
            return None
        vectors = self._corpus.embeddings()
        if missing := [word for word in self.vocabulary if word not in vectors]:
            raise InputError(
                f"net.output is embedding, but {len(missing)} words of {self._corpus.root} have "
                f"none, such as {missing[0]!r}. Add them to the file named in its embeddings."
            )
        patterns = torch.from_numpy(np.stack([vectors[word] for word in self.vocabulary]))
        patterns -= patterns.mean(0)
        return patterns / patterns.square().sum(1).mean().sqrt()

    def sample(self, rng: np.random.Generator) -> NDArray:
        """Some training frames, to calibrate the front end on."""
        return next(self._stream(200 * FRAME_RATE, rng))[0]

    def losses(
        self, network: Recogniser, ear: Ear, seed: int, step: int, rows: range
    ) -> Iterator[Tensor]:
        """Yield the mean loss of `rows` of each batch from `step` on, starting new streams."""
        stride, settings = self._net.stride, self._settings
        frames = stride * max(1, round(settings.piece * FRAME_RATE / stride))
        rngs = [np.random.default_rng([seed, step, row]) for row in rows]
        state = None
        for pieces in zip(*(self._stream(frames, rng) for rng in rngs), strict=True):
            spectra, marks = map(np.stack, zip(*pieces, strict=True))
            hidden, state = network(ear.hear(spectra, rngs, settings.masks), state)
            labels, left = torch.from_numpy(marks[:, stride - 1 :: stride]).to(ear.device).unbind(2)
            relief = torch.where(left > _ENDING, settings.competitor, 1.0)
            yield network.head.loss(hidden[-1], labels, relief).mean()

    def _stream(self, frames: int, rng: np.random.Generator) -> Iterator[Stretch]:
        tokens, pending = self._tokens["train"], []
        while True:
            clip, start, stop, label = tokens[rng.integers(len(tokens))]
            word = vary(self._spectra.read(clip, start, stop), self._settings, rng)
            pending.append(_utter(word, label, rng))
            while sum(len(marks) for _, marks in pending) >= frames:
                spectrum, marks = _join(pending)
                yield spectrum[:frames], marks[:frames]
                pending = [(spectrum[frames:], marks[frames:])]

    def hear_words(
        self, network: Recogniser, ear: Ear, split: str
    ) -> Iterator[tuple[int, Tensor, float]]:
        """Yield each token's label, (frames, words) of activation, and loss.

        The streams and their noise are the same for every network.
        """
        rng, stride = np.random.default_rng(0), self._net.stride
        tokens = rng.permutation(self._tokens[split])
        for batch in np.array_split(tokens, -(-len(tokens) // (_WORDS_IN_STREAM * _STREAMS))):
            groups = np.array_split(range(len(batch)), -(-len(batch) // _WORDS_IN_STREAM))
            # Here frames are labelled with their token's place in the batch.
            streams = [
                _join([_utter(self._spectra.read(*batch[i, :3]), i, rng) for i in group])
                for group in groups
            ]
            length = -(-max(len(marks) for _, marks in streams) // stride) * stride
            spectra = np.full((len(streams), length, self._net.bands), QUIET, np.float32)
            for row, (spectrum, _) in zip(spectra, streams, strict=True):
                row[: len(spectrum)] = spectrum
            hidden = network(ear.hear(spectra, [rng] * len(streams)))[0][-1]
            for own, (_, marks), group in zip(hidden, streams, groups, strict=True):
                spans = [np.flatnonzero(marks[:, 0] == i)[[0, -1]] // stride for i in group]
                states = torch.cat([own[first : last + 1] for first, last in spans])
                sizes, labels = [int(last + 1 - first) for first, last in spans], batch[group, 3]
                targets = torch.from_numpy(labels.repeat(sizes)).to(ear.device, torch.long)
                losses = network.head.loss(states, targets).cpu().split(sizes)
                activations = network.head.activation(states).cpu().split(sizes)
                for label, activation, loss in zip(labels, activations, losses, strict=True):
                    yield int(label), activation, float(loss.mean())

    def evaluate(self, network: Recogniser, ear: Ear, split: str) -> dict[str, float]:
        """Word boundaries are given, and the answer is the most active word at the end."""
        ending = max(1, _ENDING // self._net.stride)
        scores = [
            (int(activation[-ending:].mean(0).argmax()) != label, loss)
            for label, activation, loss in self.hear_words(network, ear, split)
        ]
        wer, loss = np.mean(scores, axis=0).tolist()
        unseen = self._unseen[split]  # these count as errors
        return {"wer": wer, "loss": loss} | ({"unseen_words": unseen} if unseen else {})


def _spans(clip: Clip, audible: NDArray) -> list[tuple[str, int, int]]:
    """A clip's words with their frames. Without timings, only a lone word can be placed."""
    if not clip.words and " " not in clip.text:
        return [(clip.text, audible[0], audible[1])]
    return [(w.text, round(w.start * FRAME_RATE), round(w.end * FRAME_RATE)) for w in clip.words]


def _utter(word: NDArray, label: int, rng: np.random.Generator) -> Stretch:
    pause = int(rng.integers(*_PAUSE)) if rng.random() < 0.5 else 0
    spectrum = np.full((pause + len(word), word.shape[1]), QUIET, np.float32)
    marks = np.zeros((len(spectrum), 2), int)
    marks[:pause, 0], marks[pause:, 0], marks[pause:, 1] = (
        SILENCE,
        label,
        np.arange(len(word), 0, -1),
    )
    spectrum[pause:] = word
    return spectrum, marks


def _join(stretches: list[Stretch]) -> Stretch:
    return np.concatenate([s[0] for s in stretches]), np.concatenate([s[1] for s in stretches])
