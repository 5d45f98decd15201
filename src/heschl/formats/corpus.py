"""A corpus's index: its clips with their splits and labels. Clips are read one at a time."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.core.audio import ChannelChoice, Sound, read_sound
from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("corpus", 1)
SPLITS = ("train", "val", "test")
_BLOCK = 1024  # clips that are read at once


class Word(NamedTuple):
    text: str
    start: float
    end: float
    phones: list[tuple[str, float, float]]


class Clip(NamedTuple):
    audio: str  # relative to the root
    text: str
    speaker: str
    split: str
    digest: str  # of the sound
    rate: int
    words: list[Word]  # empty without timings


class CorpusWriter:
    def __init__(self, file: h5py.File, count: int) -> None:
        self._file, self._next = file, 0
        self._clips = file.create_dataset("clips", (count,), h5py.string_dtype())

    def add(self, clip: Clip) -> None:
        self._clips[self._next] = json.dumps(clip._asdict(), ensure_ascii=False)
        self._next += 1

    def set_lexicon(self, phones: dict[str, list[str]]) -> None:
        write_text(self._file, "lexicon", [" ".join([w, *phones[w]]) for w in sorted(phones)])

    def set_embeddings(self, vectors: dict[str, NDArray]) -> None:
        write_text(self._file, "embeddings/words", list(vectors))
        self._file["embeddings/vectors"] = np.array(list(vectors.values()))


@contextmanager
def write_corpus(
    path: Path, root: Path, count: int, channel: ChannelChoice = "auto"
) -> Iterator[CorpusWriter]:
    with FORMAT.create(path) as file:
        file.attrs["root"] = root.as_posix()
        file.attrs["stereo_channel"] = channel
        yield CorpusWriter(file, count)


def _clip(line: str) -> Clip:
    fields = json.loads(line)
    return Clip(**fields | {"words": [Word(*word) for word in fields["words"]]})


class Corpus:
    def __init__(self, file: h5py.File, path: Path) -> None:
        self._file, self._clips, self.path = file, file["clips"].asstr(), path
        self.root = Path(file.attrs["root"])
        self._channel = file.attrs.get("stereo_channel", "mean")
        lines = [line.split() for line in read_text(file, "lexicon")] if "lexicon" in file else []
        self.lexicon = {word: phones for word, *phones in lines}
        with path.open("rb") as stream:
            self.digest = hashlib.file_digest(stream, "sha256").hexdigest()

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, i: int) -> Clip:
        return _clip(self._clips[i])

    def __iter__(self) -> Iterator[Clip]:
        for first in range(0, len(self), _BLOCK):
            yield from map(_clip, self._clips[first : first + _BLOCK])

    def sound(self, clip: Clip) -> Sound:
        sound = read_sound(self.root / clip.audio, str(self.path), self._channel)
        require_same(self.path, clip.digest, sound.digest(), f"audio in {clip.audio}")
        return sound

    def embeddings(self) -> dict[str, NDArray[np.float32]]:
        if "embeddings" not in self._file:
            return {}
        words = read_text(self._file, "embeddings/words")
        return dict(zip(words, self._file["embeddings/vectors"][()], strict=True))


@contextmanager
def open_corpus(path: Path) -> Iterator[Corpus]:
    with FORMAT.open(path) as file:
        yield Corpus(file, path)
