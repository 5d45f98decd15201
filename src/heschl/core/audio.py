"""Reading sound files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from numpy.typing import NDArray

from heschl.core.audio_containers import find_truncation, repair_streamed_wav
from heschl.core.downmix import ChannelMismatchError, downmix_channels
from heschl.core.errors import InputError, suggest

SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff")
MAX_SECONDS = 4 * 3600
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's SF_COUNT_MAX

type ChannelChoice = Literal["auto", "mean"] | int


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.float32]  # mono
    rate: int

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate

    def digest(self) -> str:
        """The same for the same sound, whatever its file is called."""
        return hashlib.sha256(b"%d " % self.rate + self.samples.tobytes()).hexdigest()[:24]


def stem(name: str) -> str:
    """A stimulus's name without the suffix of a sound file."""
    return name[: name.rindex(".")] if name.casefold().endswith(SUFFIXES) else name


def read_sound(
    path: Path, named_by: str, channel: ChannelChoice = "auto", channel_setting: str | None = None
) -> Sound:
    """Read a file as one channel. `named_by` says where the path came from.

    `channel` is a channel's number from 1, `mean`, or `auto`, which refuses channels that differ.
    `channel_setting` is the setting that gives `channel`, for messages.
    """
    if not path.is_file():
        hint = suggest(path.name, (p.name for p in path.parent.glob("*")))
        raise InputError(f"{named_by}: the audio file {path} does not exist. {hint}")
    samples, rate = _decode_file(path)
    channel_count = samples.shape[1]
    if channel_count == 1 or channel == "mean":
        return Sound(samples.mean(1), rate)
    if channel == "auto":
        try:
            return Sound(downmix_channels(samples, rate), rate)
        except ChannelMismatchError as error:
            remedy = "Save the channel that you need as a mono file."
            if channel_setting:
                remedy = f"Set {channel_setting} to the number of the channel to use, or to mean."
            raise InputError(f"{path}: {error}. {remedy}") from None
    if channel > channel_count:
        raise InputError(
            f"{channel_setting} is {channel}, but {path} has {channel_count} channels. Lower it."
        )
    return Sound(samples[:, channel - 1].copy(), rate)


def _decode_file(path: Path) -> tuple[NDArray[np.float32], int]:
    """Return all samples as (time, channels), and the sampling rate."""
    try:
        file = soundfile.SoundFile(path)
        if not file.frames and (repaired := repair_streamed_wav(path)):
            file.close()
            file = soundfile.SoundFile(repaired)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} is truncated, damaged or in an unsupported format: {error.error_string} "
            "Save it as WAV, FLAC or Ogg."
        ) from None
    with file:
        rate, declared_count = file.samplerate, file.frames
        if not 8000 <= rate <= 96000:
            raise InputError(f"{path} has a rate of {rate} Hz. Resample it to 8000-96000 Hz.")
        if declared_count == _UNKNOWN_LENGTH:
            raise InputError(f"{path} declares no length, and may be truncated. Export it again.")
        if declared_count > MAX_SECONDS * rate:
            raise InputError(f"{path} is longer than {MAX_SECONDS // 3600} hours. Split it.")
        try:
            samples = file.read(declared_count, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{path} is truncated or damaged: {error.error_string} Copy or export it again."
            ) from None
    if evidence := find_truncation(path, declared_count, len(samples), rate):
        raise InputError(f"{path} is truncated: {evidence}. Copy or export it again.")
    if not len(samples) or not np.isfinite(samples).all():
        raise InputError(f"{path} is empty or holds NaN. Export it again.")
    return samples, rate
