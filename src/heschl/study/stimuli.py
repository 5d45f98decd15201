"""A study's stimuli, known by their content."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from numpy.typing import NDArray

from heschl.core.audio import Sound, read_sound
from heschl.core.errors import InputError
from heschl.dsp.audio_matching import AudioIndex
from heschl.dsp.level import active_power, gain_to_speech_level
from heschl.dsp.shared_audio import AudioMatches
from heschl.study.files import study_file
from heschl.study.settings import StudySettings


class Stimuli:
    """Notes each stimulus as the events name it. Only an index of the sounds is kept."""

    def __init__(self, study: StudySettings) -> None:
        self._study = study
        self._known: dict[str, tuple[str, float] | InputError] = {}  # by label
        self._files: dict[str, tuple[Path, NDArray]] = {}  # key: path, active power
        self._index = AudioIndex()

    def identify(self, label: str, named_by: str) -> tuple[str, float]:
        """Return the stimulus's key and length. Without audio they are the label and 0."""
        if self._study.audio is None:
            return label, 0.0
        if label not in self._known:
            try:
                path = study_file(self._study, self._study.audio.replace("{}", label))
                sound = self._read_file(path, named_by)
            except InputError as error:  # kept, so that it is told once and not for each listener
                self._known[label] = error
            else:
                self._known[label] = (key := sound.digest()), sound.duration
                if key not in self._files and self._study.min_shared_seconds is not None:
                    self._index.add_sound(key, sound.samples, sound.rate)
                self._files[key] = path, active_power(sound.samples, sound.rate)
        if isinstance(known := self._known[label], InputError):
            raise known.with_traceback(None)
        return known

    @cached_property
    def matches(self) -> AudioMatches:
        """The audio that the stimuli share. Read it once all of them are identified."""
        min_seconds = self._study.min_shared_seconds
        return {} if min_seconds is None else self._index.find_matches(min_seconds)

    def get_path(self, key: str) -> Path:
        return self._files[key][0]

    def gain(self) -> float:
        """One gain for the whole study, which keeps the differences between its stimuli."""
        return gain_to_speech_level(p for _, p in self._files.values()) if self._files else 1.0

    def sound(self, key: str) -> Sound:
        return self._read_file(self.get_path(key), "study.audio")

    def sounds(self) -> Iterator[tuple[str, Sound]]:
        return ((key, self.sound(key)) for key in self._files)

    def _read_file(self, path: Path, named_by: str) -> Sound:
        return read_sound(path, named_by, self._study.stereo_channel, "study.stereo_channel")
