"""A recogniser: a front end, an encoder of any architecture, and a head for its task."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heschl.core.errors import InputError, suggest
from heschl.core.params import Settings
from heschl.nets.frontend import FRAME_RATE, FrontEnd
from heschl.nets.sequence_heads import CtcHead, TransducerHead
from heschl.nets.settings import NetSettings
from heschl.nets.word_head import WordHead

_CHUNK = 1000  # encoder frames that are heard at once


class Blueprint(Settings):
    """All that is needed to rebuild a network."""

    net: NetSettings
    vocabulary: list[str]  # words, or the symbols of a continuous recogniser
    top_frequency: int
    snr_db: float


class Recogniser(nn.Module):
    head: Any

    def __init__(self, blueprint: Blueprint, patterns: Tensor | None = None) -> None:
        super().__init__()
        self.blueprint, net, size = blueprint, blueprint.net, len(blueprint.vocabulary)
        self.frontend = FrontEnd(net.frontend, net.bands, blueprint.top_frequency, blueprint.snr_db)
        self.encoder = create_encoder(net)
        if net.continuous:
            self.head = (CtcHead if net.output == "ctc" else TransducerHead)(net.layers[-1], size)
        else:
            self.head = WordHead(net.layers[-1], size, patterns, binary=net.output != "embedding")
        self.audio_rate, self.frame_rate = self.frontend.audio_rate, FRAME_RATE / net.stride
        self.first_frame = 1 / self.frame_rate  # a frame is stamped with the end of its audio

    def forward(self, features: Tensor, state: Any = None) -> tuple[list[Tensor], Any]:
        """Encode the front end's (batch, frames, bands), `stride` frames at a time."""
        net = self.blueprint.net
        stacked = features.unflatten(1, (-1, net.stride)).flatten(2)
        result = self.encoder(stacked, state)
        hidden, state = result if isinstance(result, tuple) and len(result) == 2 else (None, None)
        shapes = [(*stacked.shape[:2], width) for width in net.layers]
        if not isinstance(hidden, list) or [tuple(h.shape) for h in hidden] != shapes:
            raise InputError(
                f"{net.architecture} must return (hidden, state), where hidden is a list of "
                f"tensors with the shapes {shapes}. Change it, or net.layers."
            )
        return hidden, _detached(state)

    @torch.no_grad()
    def listen(self, audio: np.ndarray, seed: int) -> Iterator[dict[str, Tensor]]:
        """Yield each layer's (frames, units) for a waveform, a chunk at a time."""
        device, step = self.frontend.mean.device, self.frontend.hop * self.blueprint.net.stride
        sound = torch.from_numpy(audio[: len(audio) // step * step])
        # An encoder without state would forget at every join, so it hears everything at once.
        net = self.blueprint.net
        silence = torch.zeros(1, 100 * net.stride, net.bands, device=device)
        size = len(sound) if self(silence)[1] is None else _CHUNK * step
        generator = torch.Generator().manual_seed(seed)
        state = past = past_noise = None
        for chunk in sound.split(size):
            power, past = self.frontend.power(chunk.to(device), past)
            noise = self.frontend.noise(len(power), generator).to(device)
            floor, past_noise = self.frontend.power(noise, past_noise)
            hidden, state = self(self.frontend(power + floor)[None], state)
            yield {f"layer{i}": layer[0].cpu() for i, layer in enumerate(hidden, 1)}


def create_encoder(net: NetSettings) -> nn.Module:
    module, own, name = net.architecture.partition(":")
    try:
        kind = getattr(
            import_module(module if own else f"heschl.nets.architectures.{module}"),
            name or "Encoder",
        )
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"architecture is {net.architecture}: {error}. Put it in src/custom."
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"architecture is {net.architecture}. Name a class of torch.nn.Module.")
    try:
        arguments: tuple = net.bands * net.stride, list(net.layers)
        return kind(*arguments, **net.options)
    except (TypeError, ValueError) as error:
        known = list(inspect.signature(kind).parameters)[2:]
        wrong = [option for option in net.options if option not in known]
        remedy = suggest(wrong[0], known) if wrong else "Correct net.options or net.layers."
        raise InputError(
            f"{net.architecture} with options {net.options}: {error}. {remedy}"
        ) from None


def _detached(state: Any) -> Any:
    """Gradients stop at the end of a piece, while the state carries on."""
    if isinstance(state, dict):
        return {key: _detached(part) for key, part in state.items()}
    if isinstance(state, list | tuple):
        return type(state)(map(_detached, state))
    return state.detach() if isinstance(state, Tensor) else state
