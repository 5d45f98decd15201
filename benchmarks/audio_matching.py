"""The cost, recall and false matches of the search for audio that stimuli share.

Run `python benchmarks/audio_matching.py` for 1,000 and 10,000 stimuli. They are the demo's words,
and beyond those the same words at other speeds. With `--audio DIRECTORY` they are its sound files.
One stimulus in ten is added again as a copy: an excerpt of at most `--excerpt` seconds, after
silence, at another gain, rate or codec. Every match between two originals counts as false.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import soundfile
from measure import peak
from scipy.signal import resample_poly

from heschl.core.audio import SUFFIXES, Sound, read_sound
from heschl.demo.unpack import unpack
from heschl.dsp.audio_matching import AudioIndex
from heschl.dsp.shared_audio import split_by_source

# Format, subtype and sampling rate.
ENCODINGS = {
    "gain": ("WAV", "PCM_16", 16000),
    "44.1 kHz": ("FLAC", "PCM_16", 44100),
    "mu-law": ("WAV", "ULAW", 8000),
    "MP3": ("MP3", "MPEG_LAYER_III", 16000),
    "Vorbis": ("OGG", "VORBIS", 16000),
    "Opus": ("OGG", "OPUS", 16000),
}
SPEEDS = (1, 1.13, 0.87, 1.29, 0.74)


def iter_originals(directory: Path) -> Iterator[Sound]:
    """Yield the directory's sounds at each speed. Another speed makes another waveform."""
    paths = sorted(path for path in directory.rglob("*") if path.suffix in SUFFIXES)
    for speed in SPEEDS:
        for path in paths:
            sound = read_sound(path, "--audio")
            yield Sound(sound.samples, round(sound.rate * speed))


def create_copy(
    sound: Sound, encoding: str, seconds: float, rng: np.random.Generator
) -> tuple[Sound, float, float]:
    """Return a copy of a random loud part, and that part's middle in the copy and in `sound`."""
    size = min(round(seconds * sound.rate), len(sound.samples))
    starts = rng.integers(len(sound.samples) - size + 1, size=5)
    start = max(starts, key=lambda first: sound.samples[first : first + size].std())
    silence = rng.integers(sound.rate // 5)
    samples = np.pad(-0.5 * sound.samples[start : start + size], (silence, 0))
    container, subtype, rate = ENCODINGS[encoding]
    file = BytesIO()
    soundfile.write(file, resample_poly(samples, rate, sound.rate), rate, subtype, format=container)
    file.seek(0)
    copy = Sound(*soundfile.read(file, dtype="float32"))
    return copy, (silence + size / 2) / sound.rate, (start + size / 2) / sound.rate


def measure_search(directory: Path, count: int, excerpt_seconds: float) -> None:
    rng, index = np.random.default_rng(0), AudioIndex()
    copies, original_count, audio_seconds, index_seconds = [], 0, 0.0, 0.0
    for i, original in enumerate(islice(iter_originals(directory), count)):
        sounds = {f"original {i}": original}
        original_count += 1
        if i % 10 == 0:
            encoding = list(ENCODINGS)[len(copies) % len(ENCODINGS)]
            sounds[f"copy {i}"], *times = create_copy(original, encoding, excerpt_seconds, rng)
            copies.append((encoding, i, *times))
        start = process_time()
        for key, sound in sounds.items():
            index.add_sound(key, sound.samples, sound.rate)
            audio_seconds += sound.duration
        index_seconds += process_time() - start
    start = process_time()
    matches = index.find_matches()
    search_seconds = process_time() - start

    def locate_source(key: str, time: float) -> tuple[str, float]:
        part = next(split_by_source(matches, key, time, time + 1))
        return part.source, time + part.shift

    totals, hits = Counter(encoding for encoding, *_ in copies), Counter()
    for encoding, i, copy_time, original_time in copies:
        actual_key, actual_time = locate_source(f"copy {i}", copy_time)
        expected_key, expected_time = locate_source(f"original {i}", original_time)
        hits[encoding] += actual_key == expected_key and abs(actual_time - expected_time) < 0.01
    false_count = sum(
        key.split()[1] != match.source.split()[1] or key == match.source
        for key, spans in matches.items()
        for match in spans
    )
    print(
        f"{original_count} stimuli and {len(copies)} copies, {audio_seconds / 60:.0f} min: "
        f"{index_seconds:.1f} s of CPU to index, {search_seconds:.1f} s to search, "
        f"{peak():.2f} GB, {false_count} false matches"
    )
    print("  found: " + ", ".join(f"{name} {hits[name]}/{totals[name]}" for name in totals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stimuli", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--audio", type=Path, help="a directory of different recordings")
    parser.add_argument("--excerpt", type=float, default=0.5, help="seconds")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        directory = options.audio or Path(scratch, "speech")
        if not options.audio:
            unpack(directory)
        for count in sorted(options.stimuli):
            measure_search(directory, count, options.excerpt)


if __name__ == "__main__":
    main()
