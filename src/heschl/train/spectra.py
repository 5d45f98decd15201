"""The front end's output for every clip, computed once and kept on disk."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.console import progress
from heschl.dsp.audio_rate import at_rate
from heschl.dsp.level import active_power, gain_to_speech_level
from heschl.formats.corpus import Corpus
from heschl.formats.hdf5 import Format
from heschl.formats.memo import Memo
from heschl.nets.frontend import FrontEnd

FORMAT = Format("spectra", 1)
QUIET = -25.0  # the log power of silence, far below any noise floor
_AUDIBLE = 10**-3.5  # of a clip's loudest frame


class Spectra:
    def __init__(self, file: h5py.File) -> None:
        self._values, self._bounds = file["log_power"], file["bounds"][()]
        self._memo = Memo(2**28)
        self.frames = np.diff(self._bounds)
        self.audible = file["audible"][()]  # (clips, 2): frames without the silent ends

    def read(self, clip: int, start: int = 0, stop: int | None = None) -> NDArray[np.float32]:
        """Log power, (frames, bands), of the clip at the standard speech level."""
        first = self._bounds[clip]
        last = self._bounds[clip + 1] if stop is None else first + stop
        rows = int(first + start), int(last)
        return self._memo.get(rows, lambda: self._values[slice(*rows)].astype(np.float32))


def cache_path(corpus: Corpus, frontend: FrontEnd, code: str) -> Path:
    key = hashlib.sha256(f"{corpus.digest} {code}".encode() + frontend.weights.numpy().tobytes())
    return paths.SCRATCH / f"spectra-{key.hexdigest()[:24]}.h5"


def write_spectra(path: Path, corpus: Corpus, frontend: FrontEnd) -> None:
    bands, bounds, audible = len(frontend.mean), [0], []
    with FORMAT.create(path) as file:
        values = file.create_dataset(
            "log_power", (0, bands), "f2", maxshape=(None, bands), chunks=(256, bands)
        )
        for _, clip in zip(progress(range(len(corpus)), "Computing spectra"), corpus, strict=True):
            sound = corpus.sound(clip)
            gain = gain_to_speech_level([active_power(sound.samples, sound.rate)])
            audio = at_rate(sound.samples * gain, sound.rate, frontend.audio_rate)
            audio = np.pad(audio, (0, frontend.hop + -len(audio) % frontend.hop))
            power = frontend.power(torch.from_numpy(audio))[0].numpy()
            loud = np.flatnonzero(power.sum(1) >= _AUDIBLE * power.sum(1).max())
            audible.append((loud[0], loud[-1] + 1))
            bounds.append(bounds[-1] + len(power))
            values.resize(bounds[-1], axis=0)
            values[bounds[-2] :] = np.log(power + np.exp(QUIET)).astype(np.float16)
        file["bounds"], file["audible"] = bounds, audible


@contextmanager
def open_spectra(path: Path) -> Iterator[Spectra]:
    with FORMAT.open(path) as file:
        yield Spectra(file)
