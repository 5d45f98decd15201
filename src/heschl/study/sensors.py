"""Which of a listener's channels are used, where they are, and how they are combined."""

import re
from collections.abc import Sequence

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError, suggest
from heschl.formats.responses import INTRACRANIAL
from heschl.study.channel_names import (
    MEG_TYPES,
    channel_key,
    find_biosemi_montage,
    format_names,
    get_positions,
)
from heschl.study.recordings import Recording
from heschl.study.settings import StudySettings
from heschl.study.sidecars import parse_entities

MAX_CHANNELS = 2000
MAX_ELECTRODE_DISPLACEMENT = 0.01  # metres, of one intracranial electrode between runs
_FAMILIES = {"meg": MEG_TYPES, "eeg": ("eeg",), "ieeg": INTRACRANIAL}


def choose_channels(
    recordings: Sequence[Recording], study: StudySettings
) -> tuple[list[str], list[str]]:
    """Return the channels that are good in all of a listener's runs, and the others."""
    first = recordings[0]
    for recording in recordings[1:]:
        _validate_electrode_set(first, recording)
    types = {name: kind for r in reversed(recordings) for name, kind in r.types.items()}
    # A copy of the sound that is typed as EEG would be the best predicted channel of all.
    sound = {"audio", channel_key(study.audio_channel or "audio")}
    types = {n: kind for n, kind in (first.types | types).items() if channel_key(n) not in sound}
    kinds: list[str] = [*study.channels]
    if kinds == ["auto"]:
        order = ["ieeg", "eeg"] if first.path.parent.name == "ieeg" else ["meg", "eeg", "ieeg"]
        kinds = [next((k for k in order if set(_FAMILIES[k]) & set(types.values())), order[0])]
    good = {
        name
        for name, kind in types.items()
        if all(name not in r.bads and _is_same_family(r.types.get(name), kind) for r in recordings)
    }
    candidates: set[str] = set()
    for kind in kinds:
        own = {name for name in types if types[name] in _FAMILIES.get(kind, (kind,))}
        if not own & good:
            raise InputError(
                f"{first.path} has no {kind} channel that is good in all of its listener's runs. "
                "Check study.channels and the channels.tsv files, or put runs with other sensors "
                "in study.exclude."
            )
        candidates |= own
    names = [name for name in types if name in candidates & good]
    if len(names) > MAX_CHANNELS:
        raise InputError(
            f"{first.path} has {len(names)} channels, and the limit is {MAX_CHANNELS}. "
            "Select fewer with study.channels, or mark the others bad."
        )
    if any(types[name] in MEG_TYPES for name in names):
        _validate_meg_processing(recordings)
    _reference(names, types, study, first)
    return names, [name for name in types if name in candidates - good]


def _is_same_family(first_type: str | None, second_type: str) -> bool:
    return first_type == second_type or {first_type, second_type} <= set(INTRACRANIAL)


def _validate_electrode_set(first: Recording, second: Recording) -> None:
    """Refuse to pool two sets of intracranial electrodes, which may share names."""
    before, after = first.intracranial_positions, second.intracranial_positions
    acquisitions = {parse_entities(recording.path).get("acq") for recording in (first, second)}
    displaced = [
        name
        for name in before
        if name in after and np.linalg.norm(before[name] - after[name]) > MAX_ELECTRODE_DISPLACEMENT
    ]
    if displaced:
        difference = f"other positions for {format_names(displaced)}"
    elif len(acquisitions) > 1 and before.keys() != after.keys():
        difference = f"only one has {format_names(sorted(before.keys() ^ after.keys()))}"
    else:
        return
    raise InputError(
        f"{first.path} and {second.path} have two sets of electrodes ({difference}), which cannot "
        f"be pooled. Put one set's runs in study.exclude, such as {second.path.stem!r}."
    )


def _validate_meg_processing(recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        if recording.has_active_shielding:
            raise InputError(
                f"{recording.path} was recorded with active shielding (MaxShield), which distorts "
                "the signals until MaxFilter removes it. Apply MaxFilter or "
                "mne.preprocessing.maxwell_filter, and name the results in study.recordings."
            )
    _validate_equal_grades(recordings)


def validate_compensation(recordings: Sequence[Recording], study: StudySettings) -> None:
    """Refuse CTF recordings of several grades, whose sensors would be averaged over listeners."""
    if {"auto", "meg", *MEG_TYPES} & set(study.channels):
        ctf_name = re.compile(r"(?i)m[lrz][cfopt]\d\d")
        _validate_equal_grades([r for r in recordings if any(map(ctf_name.match, r.types))])


def _validate_equal_grades(recordings: Sequence[Recording]) -> None:
    paths = {recording.compensation_grade: recording.path for recording in reversed(recordings)}
    if len(paths) > 1:
        grades = " and ".join(f"{grade} in {path}" for grade, path in sorted(paths.items()))
        raise InputError(
            f"The CTF gradient compensation grade is {grades}. Give all runs one grade with "
            "raw.apply_gradient_compensation and name them in study.recordings, or use "
            "study.exclude."
        )


def positions(info: mne.Info, names: list[str]) -> NDArray[np.float64]:
    """(channels, 3) in the head frame. EEG without any takes those of a standard cap."""
    picks = [info.ch_names.index(name) for name in names]
    types = np.array(info.get_channel_types(picks))
    places = get_positions(info, names)
    meg, eeg = np.isin(types, _FAMILIES["meg"]), types == "eeg"
    if info["dev_head_t"]:
        places[meg] = mne.transforms.apply_trans(info["dev_head_t"], places[meg])
    if eeg.any() and np.isnan(places[eeg]).all():
        keys = [channel_key(name) for name in np.array(names)[eeg]]
        cap = find_biosemi_montage(info.ch_names) or "spherical_1005"
        standard = mne.channels.make_standard_montage(cap).get_positions()["ch_pos"]
        known = {channel_key(name): place for name, place in standard.items()}
        places[eeg] = [known.get(key, np.full(3, np.nan)) for key in keys]
    return places


def mixing(
    info: mne.Info, names: list[str], study: StudySettings, recording: Recording
) -> NDArray[np.float64] | None:
    """The (channels, channels) matrix of the file's projectors and the new reference, if any."""
    matrix = np.eye(len(names))
    if study.projectors and not all(projector["active"] for projector in info["projs"]):
        with mne.use_log_level("error"):
            own = mne.pick_info(info, [info.ch_names.index(name) for name in names])
            matrix = mne.EvokedArray(matrix, own).apply_proj().data
    if reference := _reference(names, recording.types, study, recording):
        electric = [recording.types[name] not in _FAMILIES["meg"] for name in names]
        matrix[electric] -= matrix[reference].mean(0)
    return None if np.array_equal(matrix, np.eye(len(names))) else matrix


def _reference(
    names: list[str], types: dict[str, str], study: StudySettings, recording: Recording
) -> list[int]:
    electrodes = {
        channel_key(n): i for i, n in enumerate(names) if types[n] not in _FAMILIES["meg"]
    }
    if study.reference == ["average"] and len(electrodes) > 1:
        return list(electrodes.values())
    for name in study.reference or []:
        if channel_key(name) not in electrodes:
            raise InputError(
                f"study.reference is {name!r}, but {recording.path} has no such electrodes in use. "
                f"{suggest(name, (names[i] for i in electrodes.values()))}"
            )
    return [electrodes[channel_key(name)] for name in study.reference or []]
