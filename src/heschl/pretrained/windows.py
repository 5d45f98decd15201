"""Running an encoder that hears the future on audio of any length, in bounded memory.

Both contexts remove the position code, unless `remove_position` is false. They measure it when
they are constructed.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from heschl.pretrained.families import Encoder
from heschl.pretrained.position import FullContextCodes, PositionCode
from heschl.pretrained.reference import read_reference_speech

_LONGEST, _MARGIN = 30, 5  # seconds; Whisper takes no more
_PIECE = 10  # seconds of windows that share what they can
REFERENCE_WINDOW_COUNT = 120  # the sampling error adds up to 1 / 120 of a unit's variance


class Trailing:
    """Every `stride` seconds, encode the last `window` seconds and keep the newest frames.

    All of those frames have heard the window's end, so the first is stamped with that time.
    `reference_states` has each layer's output for the reference speech, (windows, frames, units).
    """

    def __init__(
        self, encoder: Encoder, window: float, stride: float, remove_position: bool = True
    ) -> None:
        self.encoder, self.audio_rate = encoder, encoder.audio_rate
        self.frame_rate = encoder.audio_rate / encoder.hop
        self.first_frame = 0.0
        self._kept = max(1, round(stride * self.frame_rate))
        self._step = self._kept * encoder.hop
        # With one frame from each window, all frames have the same position.
        self._remove_position = remove_position and self._kept > 1
        # _align_windows needs one frame that the previous window also has.
        min_frame_count = self._kept + 1 if self._remove_position else self._kept
        frames = max(min_frame_count, round(window * self.frame_rate))
        self._window = (frames - 1) * encoder.hop + encoder.width  # the last frame ends with it
        self._codes: dict[str, PositionCode] = {}
        self.reference_states: dict[str, Tensor] = {}
        if self._remove_position:
            self._measure_position_codes()

    def listen(self, audio: np.ndarray, seed: int) -> Iterator[dict[str, Tensor]]:
        for layers in self._iter_windows(audio, range(0, len(audio) + 1, self._step)):
            yield {layer: self._subtract_code(states, layer) for layer, states in layers.items()}

    def _measure_position_codes(self) -> None:
        # Without its last frame the speech has 1,499, a prime, so a repeat has other positions.
        speech = read_reference_speech(self.audio_rate)[: -self.encoder.hop]
        audio = np.resize(speech, self._window + REFERENCE_WINDOW_COUNT * self._step)
        chunks = list(self._iter_windows(audio, range(self._window, len(audio) + 1, self._step)))
        (silence,) = self._iter_windows(audio, range(1))  # that window ends before the audio
        for layer, silent_states in silence.items():
            # The first window has no predecessor to be aligned with.
            states = torch.cat([chunk[layer] for chunk in chunks])[1:]
            self._codes[layer] = PositionCode.from_means(states.mean(0), silent_states[0])
            self.reference_states[layer] = self._subtract_code(states, layer).view_as(states)

    def _subtract_code(self, states: Tensor, layer: str) -> Tensor:
        """Return (windows * frames, units) for `states` of shape (windows, frames, units)."""
        if self._remove_position:
            states = self._codes[layer].subtract_from(states, torch.arange(self._kept))
        return states.flatten(0, 1)

    def _iter_windows(self, audio: np.ndarray, ends: range) -> Iterator[dict[str, Tensor]]:
        """Yield the newest frames, (windows, frames, units), of the windows that end at `ends`."""
        window_count = _PIECE * self.audio_rate // self._step
        last_frames: dict[str, Tensor] = {}
        for first in range(0, len(ends), window_count):
            layers = self._encode_windows(audio, ends[first : first + window_count])
            if self._remove_position:
                for layer, states in layers.items():
                    # Before a soundtrack's first window is another that is just as silent.
                    layers[layer] = _align_windows(states, last_frames.get(layer, states[0, -1]))
                    last_frames[layer] = states[-1, -1]
            yield {layer: states[:, -self._kept :] for layer, states in layers.items()}

    def _encode_windows(self, audio: np.ndarray, ends: range) -> dict[str, Tensor]:
        """Return each window's newest frames, and the frame before them if it has one."""
        start = ends[0] - self._window
        piece = np.pad(audio[max(0, start) : ends[-1]], (max(0, -start), 0))
        batches = defaultdict(list)
        for layers in self.encoder.slide(piece, self._window, self._step):
            for layer, states in layers.items():
                batches[layer].append(states[:, -self._kept - 1 :].clone())
        return {layer: torch.cat(parts).cpu() for layer, parts in batches.items()}


def _align_windows(states: Tensor, previous_frame: Tensor) -> Tensor:
    """Distribute the step between successive windows evenly over each window's frames.

    Frame 0 of a window in `states`, (windows, frames, units), covers the same audio as the last
    frame of the window before it, which for the first window is `previous_frame`. Their difference
    is due to position and context alone. It is added with a weight that falls from 1 at frame 0
    to 0 at the last frame.
    """
    previous_frames = torch.cat([previous_frame[None], states[:-1, -1]])
    steps = previous_frames - states[:, 0]
    weights = torch.linspace(1, 0, states.shape[1])
    return states + weights[:, None] * steps[:, None]


class FullContext:
    """Encode up to 30 s at once, and stamp each frame with its centre.

    Longer audio is taken in overlapping pieces, so every frame has 5 s or more on each side.
    """

    def __init__(self, encoder: Encoder, remove_position: bool = True) -> None:
        self.encoder, self.audio_rate = encoder, encoder.audio_rate
        self.frame_rate = encoder.audio_rate / encoder.hop
        self.first_frame = encoder.centre / encoder.audio_rate
        self._codes = FullContextCodes(encoder) if remove_position else None

    def listen(self, audio: np.ndarray, seed: int) -> Iterator[dict[str, Tensor]]:
        hop, size = self.encoder.hop, _LONGEST * self.audio_rate
        margin, done = round(_MARGIN * self.frame_rate), 0
        while done < self.encoder.frames(len(audio)):
            first = max(0, done - margin)
            piece = audio[first * hop : first * hop + size]
            stop = self.encoder.frames(len(piece)) - margin * (first * hop + size < len(audio))
            layers = self._encode_piece(piece)
            yield {layer: states[done - first : stop] for layer, states in layers.items()}
            done = first + stop

    def _encode_piece(self, piece: np.ndarray) -> dict[str, Tensor]:
        layers = {layer: batch[0].cpu() for layer, batch in self.encoder([piece]).items()}
        if self._codes is None:
            return layers
        return {layer: self._codes.subtract_from(states, layer) for layer, states in layers.items()}
