"""The acoustic baseline: log gammatone bands, their edges, and word and phone onsets."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.dsp import cochlea
from heschl.dsp.impulses import impulses
from heschl.extract.acoustic_columns import list_acoustic_columns
from heschl.extract.settings import AcousticSettings
from heschl.formats.features import FeatureSet, write_features
from heschl.formats.soundtracks import Soundtrack, open_soundtracks


def run(params: Params, name: str) -> None:
    settings = params.section(f"acoustics.{name}", AcousticSettings)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        write_features(paths.features(name), study.digest) as out,
        workers() as pool,
    ):
        columns = list_acoustic_columns(settings, study.tracks)
        item = FeatureSet(name, columns, cochlea.FRAME_RATE, 0.0, settings.model_dump())
        tasks = [(paths.SOUNDTRACKS, track, settings.bands, columns) for track in study.tracks]
        bytes_per_second = 4 * (cochlea.AUDIO_RATE + 2 * cochlea.FRAME_RATE * len(columns))
        byte_count = bytes_per_second * max(track.duration for track in study.tracks)
        results = pool.map(_compute_features, tasks, "Gammatone bands", byte_count)
        for i, values in enumerate(results):
            out.add(item, i, values)


def _compute_features(
    soundtracks_path: Path, track: Soundtrack, band_count: int, columns: list[str]
) -> NDArray[np.float32]:
    """Return (frames, `columns`)."""
    with open_soundtracks(soundtracks_path) as study:
        audio = study.render(track, cochlea.AUDIO_RATE)
    spectral_values = cochlea.bands_and_edges(audio, band_count)
    onset_values = []
    for column, marks in (("word_onset", track.words), ("phone_onset", track.phones)):
        if column in columns:
            times = np.unique([mark.onset for mark in marks])
            heights = np.ones((len(times), 1))
            onset_values.append(impulses(times, heights, cochlea.FRAME_RATE, len(spectral_values)))
    return np.hstack([spectral_values[:, : len(columns) - len(onset_values)], *onset_values])
