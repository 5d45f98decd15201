"""Opening a run with its sidecars, and what is kept of its header."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.formats.responses import INTRACRANIAL
from heschl.study import coordinates, readers, sidecars
from heschl.study.channel_names import MEG_TYPES, channel_key, get_positions, get_types
from heschl.study.channel_tables import apply_channel_table, inherit_channel_types
from heschl.study.files import RunFile
from heschl.study.geometry import get_head_transform

SAMPLING_RATE_TOLERANCE = 1e-3  # relative; sidecars round rates such as 1017.25 Hz
DURATION_TOLERANCE_SECONDS = 1.5  # EDF pads a recording to whole records


@dataclass
class Diagnostics:
    """What opening a recording revealed. It is stored in `raw.info["temp"]`."""

    warnings: list[str] = field(default_factory=list)
    # By channel type: why the positions cannot be used to locate sources.
    position_errors: dict[str, str] = field(default_factory=dict)


def get_diagnostics(info: mne.Info) -> Diagnostics:
    return info.get("temp") or Diagnostics()


def open_raw(file: RunFile) -> mne.io.BaseRaw:
    """Open and validate a run, without loading its samples. Its annotations are the file's own."""
    file.require_fetched()
    with readers.collect_warnings() as messages:
        raw = readers.read_header(file.path, "warning")
    readers.validate_length(raw, file.path, messages)
    if parts := readers.list_unread_parts(raw, file.path):
        messages.append(f"Not read: {', '.join(parts)}, named as a later part but not linked to.")
    messages += _compare_metadata(raw, file)
    _apply_sidecars(raw, file, messages)
    return raw


def _apply_sidecars(raw: mne.io.BaseRaw, file: RunFile, messages: list[str]) -> None:
    diagnostics = Diagnostics(messages + apply_channel_table(raw, file))
    if file.original:
        diagnostics.warnings += inherit_channel_types(raw, file.original)
    # Analyses of sensors need no geometry, so errors in coordinate files are raised later.
    for types, apply_positions in ((("eeg",), _apply_electrodes), (MEG_TYPES, _apply_markers)):
        try:
            reason = apply_positions(raw.info, file)
        except InputError as error:
            reason = str(error)
            diagnostics.warnings.append(reason)
        if reason:
            diagnostics.position_errors |= dict.fromkeys(types, reason)
    raw.info["temp"] = diagnostics


def _apply_electrodes(info: mne.Info, file: RunFile) -> str | None:
    reason = coordinates.apply_electrodes(info, file.path)
    if reason is None and file.original:
        names = [name for name, kind in get_types(info).items() if kind in ("eeg", *INTRACRANIAL)]
        if np.isnan(get_positions(info, names)).all():
            return coordinates.apply_electrodes(info, file.original.path)
    return reason


def _apply_markers(info: mne.Info, file: RunFile) -> None:
    if get_head_transform(info) is not None or not set(MEG_TYPES) & {*info.get_channel_types()}:
        return
    transform = coordinates.fit_head_transform(file.path)
    original = file.original
    if transform is None and original and file.entities == original.entities:
        transform = coordinates.fit_head_transform(original.path)
    if transform is not None:
        info["dev_head_t"] = transform


def _compare_metadata(raw: mne.io.BaseRaw, file: RunFile) -> list[str]:
    """Compare the JSON sidecar of a BIDS recording with its header. Return warnings."""
    paths = sidecars.list_applicable(file.path, f"{file.datatype}.json") if file.datatype else []
    metadata = sidecars.read_metadata(paths)
    if metadata.get("RecordingType") == "epoched":
        raise InputError(
            f"{paths[-1]}: RecordingType is 'epoched', but continuous signals are needed. "
            f"Put {file.path.name} in study.exclude."
        )
    sampling_rate = _parse_positive_number(metadata.get("SamplingFrequency"))
    duration = _parse_positive_number(metadata.get("RecordingDuration"))
    header_rate, messages = raw.info["sfreq"], []
    if sampling_rate and not math.isclose(
        sampling_rate, header_rate, rel_tol=SAMPLING_RATE_TOLERANCE
    ):
        difference = (
            f"SamplingFrequency is {sampling_rate:g} Hz, and the header's {header_rate:g} Hz"
        )
        # A sidecar whose sample count differs too describes the file before it was resampled.
        if not duration or abs(raw.n_times / sampling_rate - duration) < DURATION_TOLERANCE_SECONDS:
            raise InputError(f"{paths[-1]}: {difference} in {file.path.name}. Correct one of them.")
        messages.append(f"In the JSON sidecar, {difference}. The header's is used.")
    if duration and abs(duration - raw.duration) > DURATION_TOLERANCE_SECONDS:
        messages.append(
            f"RecordingDuration is {duration:g} s in the JSON sidecar, but the file holds "
            f"{raw.duration:g} s. Check that it is complete and that the events fit it."
        )
    return messages


def _parse_positive_number(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if number > 0 else None


@dataclass(frozen=True)
class Recording:
    """A few facts of a run. A whole header with its annotations can take megabytes."""

    file: RunFile
    sfreq: float
    stretch: float  # seconds on the recording's clock for each second of audio
    length: int  # samples
    types: dict[str, str]  # by channel, in the study's spelling
    bads: frozenset[str]
    spelling: dict[str, str]  # of the channels that this file spells otherwise
    warnings: tuple[str, ...] = ()
    has_active_shielding: bool = False  # MaxShield, not yet removed by MaxFilter
    compensation_grade: int = 0  # of CTF's synthetic gradiometers
    head_transform: NDArray[np.float64] | None = field(default=None, compare=False)
    intracranial_positions: dict[str, NDArray] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls, file: RunFile, raw: mne.io.BaseRaw, drift: float, spellings: dict[str, str]
    ) -> Recording:
        """`spellings` has the first spelling of each channel in the study, and is added to."""
        common = [spellings.setdefault(channel_key(name), name) for name in raw.ch_names]
        names = dict(zip(raw.ch_names, common, strict=True))
        if len(set(common)) < len(common):  # here the spelling tells two channels apart
            names = {name: name for name in raw.ch_names}
        types = get_types(raw.info)
        intracranial = [name for name, kind in types.items() if kind in INTRACRANIAL]
        positions = get_positions(raw.info, intracranial)
        return cls(
            file,
            raw.info["sfreq"],
            1 + drift * 1e-6,
            raw.n_times,
            {names[name]: kind for name, kind in types.items()},
            frozenset(names[name] for name in raw.info["bads"]),
            {own: name for own, name in names.items() if own != name},
            tuple(get_diagnostics(raw.info).warnings),
            bool(raw.info.get("maxshield")),
            int(raw.compensation_grade or 0),
            get_head_transform(raw.info),
            {names[name]: point for name, point in zip(intracranial, positions, strict=True)},
        )

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def rate(self) -> float:
        """Samples for each second of audio. All times in a plan are on the audio's clock."""
        return self.sfreq * self.stretch

    @property
    def duration(self) -> float:
        return self.length / self.rate

    def open(self) -> mne.io.BaseRaw:
        """Open the run again. Its validation is not repeated, so no warning filter is changed."""
        raw = readers.read_header(self.path)
        _apply_sidecars(raw, self.file, [])
        return raw.rename_channels(self.spelling, verbose="error") if self.spelling else raw


def read_signals(
    raw: mne.io.BaseRaw, channels: list[str], path: Path, start: int = 0, stop: int | None = None
) -> NDArray[np.float64]:
    """Return (channels, time)."""
    try:
        picks = [raw.ch_names.index(name) for name in channels]
        return raw.get_data(picks, start=start, stop=stop, verbose="error")
    except Exception as error:  # each format's reader fails in its own way
        raise InputError(f"{path} is damaged ({error!r}). Fetch it again.") from error


def is_simulated(root: Path) -> bool:
    """Whether `heschl simulate` wrote this study."""
    path = root / "dataset_description.json"
    metadata = sidecars.read_json(path) if path.exists() else {}
    return {"Name": "heschl simulate"} in metadata.get("GeneratedBy", [])
