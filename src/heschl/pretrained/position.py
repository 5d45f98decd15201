"""Position codes: the part of a hidden state that depends on the frame's index in its window."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from heschl.pretrained.families import Encoder
from heschl.pretrained.reference import read_reference_speech, read_sparse_speech

SHIFT_COUNT = 8  # circular shifts of each reference, for a full-context code


@dataclass(frozen=True)
class PositionCode:
    """One layer's mean state at each position, (positions, units), in speech and in silence.

    The two differ because a deep layer represents position more strongly where it has no sound.
    The baselines, (units,), are their position-independent parts, which stay in the states.
    """

    speech: Tensor
    silence: Tensor
    speech_baseline: Tensor
    silence_baseline: Tensor

    @classmethod
    def from_means(
        cls, speech: Tensor, silence: Tensor, baseline_rows: slice = slice(None)
    ) -> Self:
        return cls(speech, silence, speech[baseline_rows].mean(0), silence[baseline_rows].mean(0))

    def subtract_from(self, states: Tensor, positions: Tensor) -> Tensor:
        """Return `states`, (..., frames, units), without the code at `positions`, (frames,).

        A frame's code is interpolated between the two, by the projection of its state onto the
        segment from the speech mean to the silence mean.
        """
        speech, silence = self.speech[positions], self.silence[positions]
        direction = silence - speech
        squared_length = direction.square().sum(-1, keepdim=True)
        projection = ((states - speech) * direction).sum(-1, keepdim=True)
        weight = (projection / squared_length.clamp(min=torch.finfo(states.dtype).tiny)).clamp(0, 1)
        code = torch.lerp(speech - self.speech_baseline, silence - self.silence_baseline, weight)
        return states - code


class FullContextCodes:
    """Every layer's code for windows of any length up to 30 s."""

    def __init__(self, encoder: Encoder) -> None:
        self._edge_frame_count = encoder.get_edge_frame_count()
        speech = read_reference_speech(encoder.audio_rate)
        if self._edge_frame_count is None:
            self._frame_count = encoder.frames(len(speech))
            baseline_rows = slice(None)
        else:
            self._frame_count = 4 * self._edge_frame_count
            baseline_rows = slice(self._edge_frame_count, -self._edge_frame_count)
        speech_means = estimate_position_means(encoder, speech, self._frame_count)
        sparse_speech = read_sparse_speech(encoder.audio_rate)
        silence_means = estimate_position_means(encoder, sparse_speech, self._frame_count)
        self._codes = {
            layer: PositionCode.from_means(means, silence_means[layer], baseline_rows)
            for layer, means in speech_means.items()
        }

    def subtract_from(self, states: Tensor, layer: str) -> Tensor:
        """Return the `states` of one whole window, (frames, units), without their code."""
        positions = torch.arange(len(states))
        if self._edge_frame_count is None:
            return self._codes[layer].subtract_from(states, positions)
        # A frame takes the code at the same distance from the nearer end of the reference window.
        distance_to_end = positions.flip(0)
        is_edge = positions.minimum(distance_to_end) < self._edge_frame_count
        from_end = self._frame_count - 1 - distance_to_end
        positions = torch.where(positions <= distance_to_end, positions, from_end)
        result = states.clone()
        result[is_edge] = self._codes[layer].subtract_from(states[is_edge], positions[is_edge])
        return result


def estimate_position_means(
    encoder: Encoder, audio: np.ndarray, frame_count: int
) -> dict[str, Tensor]:
    """Return each layer's mean state at each position of a window, (`frame_count`, units).

    A plain mean over a few windows would retain part of their content. The windows are therefore
    circular shifts of `audio`, and the result is the least-squares `code` in
    ``state[shift, position] = code[position] + content[position - shift]``.
    """
    period = np.resize(audio, frame_count * encoder.hop)
    sample_count = (frame_count - 1) * encoder.hop + encoder.width
    # Shifts 0 and 1 make the system regular for every frame_count.
    shifts = [0, 1, *np.random.default_rng(0).integers(frame_count, size=SHIFT_COUNT - 2).tolist()]
    by_position: dict[str, Tensor] = {}
    by_content: dict[str, Tensor] = {}
    for shift in shifts:
        window = np.resize(np.roll(period, shift * encoder.hop), sample_count)
        for layer, batch in encoder([window]).items():
            term = batch[0].cpu() / len(shifts)
            by_position[layer] = by_position.get(layer, 0) + term
            by_content[layer] = by_content.get(layer, 0) + term.roll(-shift, 0)
    return {
        layer: _solve_for_code(means, by_content[layer], shifts)
        for layer, means in by_position.items()
    }


def _solve_for_code(by_position: Tensor, by_content: Tensor, shifts: list[int]) -> Tensor:
    """Solve the normal equations, which are diagonal in the Fourier domain.

    With H the transfer function of the mean over `shifts`, they are
    ``by_position = code + H content`` and ``by_content = conj(H) code + content``.
    """
    frame_count = len(by_position)
    kernel = torch.bincount(torch.tensor(shifts), minlength=frame_count).double() / len(shifts)
    transfer = torch.fft.rfft(kernel)[:, None]
    transfer[0] = 0  # the equations leave the constant term open, and the code takes all of it
    position_spectrum = torch.fft.rfft(by_position.double(), dim=0)
    content_spectrum = torch.fft.rfft(by_content.double(), dim=0)
    spectrum = (position_spectrum - transfer * content_spectrum) / (1 - transfer.abs().square())
    return torch.fft.irfft(spectrum, frame_count, dim=0).float()
