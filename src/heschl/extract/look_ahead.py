"""Measuring how far ahead a network hears: change the audio after t, and see what moves."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from heschl.dsp.level import SPEECH_RMS

PROBE = 2.0  # seconds of audio, so a look-ahead of about this much may well be longer
_CUTS = (1.4037, 1.7562)
_MOVED = 1e-5  # of the layer's spread; less is rounding error


class Model(Protocol):
    """What extraction needs of a network, trained here or elsewhere."""

    audio_rate: int
    frame_rate: float
    first_frame: float  # the time with which the first frame is stamped

    def listen(self, audio: np.ndarray, seed: int) -> Iterator[dict[str, Tensor]]: ...


def get_reference_states(model: Model) -> dict[str, Tensor]:
    """Return each layer's states for the reference speech, if `model` has trailing windows."""
    return getattr(model, "reference_states", {})


def all_states(model: Model, audio: np.ndarray) -> dict[str, Tensor]:
    chunks = defaultdict(list)
    for layers in model.listen(audio, 0):
        for layer, hidden in layers.items():
            chunks[layer].append(hidden)
    return {layer: torch.cat(parts) for layer, parts in chunks.items()}


def measure(model: Model) -> dict[str, float]:
    """Return, for each layer, the seconds by which a frame's stamp precedes audio that it heard."""
    shape = 2, round(PROBE * model.audio_rate)
    audio, other = SPEECH_RMS * np.random.default_rng(0).standard_normal(shape, np.float32)
    before = all_states(model, audio)
    result = dict.fromkeys(before, 0.0)
    for cut in _CUTS:
        start = round(cut * model.audio_rate)
        changed = np.concatenate([audio[:start], 3 * other[start:]])
        for layer, after in all_states(model, changed).items():
            moved = (after - before[layer]).abs().amax(1) > _MOVED * before[layer].std()
            if moved.any():
                stamp = model.first_frame + int(moved.nonzero()[0]) / model.frame_rate
                result[layer] = max(result[layer], round(cut - stamp, 4))
    return result
