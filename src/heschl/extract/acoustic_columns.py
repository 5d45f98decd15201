"""The columns of an acoustic source. `heschl check` needs them without the filterbank's imports."""

from collections.abc import Sequence

from heschl.extract.settings import AcousticSettings
from heschl.formats.soundtracks import Soundtrack


def list_acoustic_columns(settings: AcousticSettings, tracks: Sequence[Soundtrack]) -> list[str]:
    kinds = ["gammatone", "edge"] if settings.edges else ["gammatone"]
    columns = [f"{kind}{band + 1}" for kind in kinds for band in range(settings.bands)]
    if settings.word_onsets and any(track.words for track in tracks):
        columns.append("word_onset")
    if settings.phone_onsets and any(track.phones for track in tracks):
        columns.append("phone_onset")
    return columns
