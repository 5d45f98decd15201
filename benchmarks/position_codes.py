"""Measure what remains of a pretrained encoder's position code, on two recordings of speech.

For each layer and reduction, the table gives the worst column's

- `r`: absolute correlation between the two recordings at the same frames;
- `locked`: fraction of variance at the stride's rate and its harmonics (trailing windows);
- `peak`: highest power at those rates, over the median power 1.5 to 3 Hz away (the same);

and `mel`, the mean held-out correlation of a ridge fit from the components to log mel bands.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
import torch
import typer
from scipy.signal import welch
from torch import Tensor
from transformers import WhisperFeatureExtractor

from heschl.dsp.audio_rate import at_rate
from heschl.dsp.level import active_power, gain_to_speech_level
from heschl.extract import look_ahead, reductions
from heschl.extract.settings import LayerSettings
from heschl.extract.stride_bias import correct_stride_bias
from heschl.nets.device import choose_device
from heschl.pretrained.families import load_encoder
from heschl.pretrained.windows import FullContext, Trailing

AUDIO_RATE = 16_000
FRAME_RATE = 50
STRIDE_FRAMES = 5
TRAILING_DELAY_FRAMES = 5
SKIPPED_FRAMES = 25  # both recordings start at the same time, which is no position code
KINDS = ("pca", "random", "magnitude_change", "kmeans")


def read_speech(directory: Path, seconds: int) -> np.ndarray:
    """Return the first `seconds` of the FLAC files under `directory`, at the level of speech."""
    parts: list[np.ndarray] = []
    for path in sorted(directory.rglob("*.flac")):
        parts.append(at_rate(*soundfile.read(path, dtype="float32"), AUDIO_RATE))
        if sum(map(len, parts)) >= seconds * AUDIO_RATE:
            break
    audio = np.concatenate(parts)[: seconds * AUDIO_RATE]
    return audio * gain_to_speech_level([active_power(audio, AUDIO_RATE)])


def reduce_states(states: list[Tensor], kind: str, reference_states: Tensor | None) -> np.ndarray:
    """Return (recordings, frames, columns)."""
    unit_count = states[0].shape[1]
    sums = reductions.Sums(unit_count)
    if kind in reductions.FITTED:
        sums.add(reductions.FITTED[kind](torch.cat(states)))
    reduction = reductions.build(kind, unit_count, sums, LayerSettings())
    reduction = correct_stride_bias(reduction, kind, reference_states)
    features = torch.stack([reduction.apply(recording, recording[:1]) for recording in states])
    return features.double().numpy()


def correlate_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.corrcoef(first.T, second.T).diagonal(first.shape[1])


def compute_locked_fraction(features: np.ndarray) -> float:
    centred = features - features.mean(1, keepdims=True)
    windows = centred.reshape(-1, STRIDE_FRAMES, features.shape[2])
    return float((windows.mean(0).var(0) / windows.var((0, 1))).max())


def compute_peak_ratio(features: np.ndarray) -> float:
    frequencies, power = welch(features, FRAME_RATE, nperseg=2 * FRAME_RATE, axis=1)
    power = power.mean(0)
    ratios = []
    for harmonic in range(1, STRIDE_FRAMES // 2 + 1):
        distance = np.abs(frequencies - harmonic * FRAME_RATE / STRIDE_FRAMES)
        background = np.median(power[(distance >= 1.5) & (distance <= 3)], axis=0)
        ratios.append(power[distance.argmin()] / background)
    return float(np.max(ratios))


def compute_log_mel(audio: np.ndarray) -> np.ndarray:
    """Return (frames, 8 bands) at FRAME_RATE."""
    extractor = WhisperFeatureExtractor()
    batch = extractor(audio, sampling_rate=AUDIO_RATE, truncation=False, padding="longest")
    return batch.input_features[0].T[::2].reshape(-1, 8, 10).mean(2)


def score_spectrogram(components: np.ndarray, bands: np.ndarray) -> float:
    """Fit on each recording, and return the mean correlation on the other."""
    components = components - components.mean(1, keepdims=True)
    components = components / components.std((0, 1))
    scores = []
    for train, test in ((0, 1), (1, 0)):
        gram = components[train].T @ components[train] + np.eye(components.shape[2])
        weights = np.linalg.solve(gram, components[train].T @ bands[train])
        scores.append(correlate_columns(components[test] @ weights, bands[test]))
    return float(np.mean(scores))


def print_table(model: FullContext | Trailing, recordings: list[np.ndarray]) -> None:
    is_trailing = isinstance(model, Trailing)
    states = [look_ahead.all_states(model, audio) for audio in recordings]
    stop = len(recordings[0]) * FRAME_RATE // AUDIO_RATE - STRIDE_FRAMES
    delay = TRAILING_DELAY_FRAMES if is_trailing else 0
    bands = np.stack([compute_log_mel(audio) for audio in recordings])
    bands = bands[:, SKIPPED_FRAMES - delay : stop - delay]
    for layer in states[0]:
        reference_states = look_ahead.get_reference_states(model).get(layer)
        for kind in KINDS:
            features = reduce_states([layers[layer] for layers in states], kind, reference_states)
            features = features[:, SKIPPED_FRAMES:stop]
            row = f"{layer:8} {kind:17} r {np.abs(correlate_columns(*features)).max():.2f}"
            if is_trailing:
                row += f"  locked {compute_locked_fraction(features):.3f}"
                row += f"  peak {compute_peak_ratio(features):.1f}"
            if kind == "pca":
                row += f"  mel {score_spectrogram(features, bands):.2f}"
            print(row, flush=True)


def main(
    directories: Annotated[tuple[Path, Path], typer.Argument(help="Two LibriSpeech speakers.")],
    name: str = "openai/whisper-tiny",
    trailing: bool = False,
    trained: bool = True,
    remove_position: bool = True,
    seconds: int = 30,
) -> None:
    encoder = load_encoder(name, None, trained, choose_device())
    recordings = [read_speech(directory, seconds) for directory in directories]
    if trailing:
        stride = STRIDE_FRAMES / FRAME_RATE
        print_table(Trailing(encoder, 2.0, stride, remove_position), recordings)
    else:
        print_table(FullContext(encoder, remove_position), recordings)


if __name__ == "__main__":
    typer.run(main)
