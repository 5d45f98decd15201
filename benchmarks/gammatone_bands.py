"""Time gammatone bands and their edges against Eelbrain's, on the demo's speech.

Run ``python benchmarks/gammatone_bands.py --help`` for the options.
"""

from collections.abc import Callable
from time import perf_counter, process_time
from typing import Annotated

import eelbrain
import numpy as np
import soundfile
import typer

from heschl.demo.unpack import SPEECH
from heschl.dsp import cochlea
from heschl.dsp.level import FLOOR_RMS, active_power, gain_to_speech_level


def eelbrains(audio: np.ndarray, bands: int) -> np.ndarray:
    wave = eelbrain.NDVar(audio.astype(float), eelbrain.UTS(0, 1 / cochlea.AUDIO_RATE, len(audio)))
    bank = eelbrain.gammatone_bank(
        wave, cochlea.LOWEST, cochlea.HIGHEST, cochlea.CHANNELS, 1 / cochlea.FRAME_RATE
    )
    level = (bank / FLOOR_RMS + 1).log()
    channels = np.stack([level.x, eelbrain.edge_detector(level, c=30).x])
    starts = np.searchsorted(np.arange(cochlea.CHANNELS) * bands // cochlea.CHANNELS, range(bands))
    return np.add.reduceat(channels, starts, axis=1).reshape(2 * bands, -1).T


def main(
    seconds: Annotated[int, typer.Option(min=1, max=600, help="Of speech.")] = 120,
    bands: Annotated[int, typer.Option(min=1, max=cochlea.CHANNELS)] = 8,
) -> None:
    audio, rate = soundfile.read(
        SPEECH / "john.opus", frames=seconds * cochlea.AUDIO_RATE, dtype="float32"
    )
    audio *= gain_to_speech_level([active_power(audio, rate)])

    def timed(name: str, compute: Callable[..., np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        start = np.array([perf_counter(), process_time()])
        values = compute(audio, bands)
        spent = np.array([perf_counter(), process_time()]) - start
        print(f"{name}: {spent[0]:.2f} s ({spent[1]:.2f} s of CPU) for {len(audio) / rate:.0f} s")
        return values, spent

    ours, our_time = timed("Heschl", cochlea.bands_and_edges)
    theirs, their_time = timed("Eelbrain", eelbrains)
    print("Ratio: {:.0f} ({:.0f} in CPU time)".format(*their_time / our_time))
    least = min(np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, theirs.T, strict=True))
    print(f"Least correlation of {bands} bands and their edges: {least:.6f}")
    print(f"Largest error of a mean: {np.abs(ours.mean(0) / theirs.mean(0) - 1).max():.2%}")


if __name__ == "__main__":
    typer.run(main)
