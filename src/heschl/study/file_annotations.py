"""A recording's own annotations, including the discontinuities that MNE's readers omit."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from heschl.study.edf_gaps import convert_to_stored_time, read_elapsed_annotations, read_gaps
from heschl.study.markers import CTF_GAP, EDF_GAP, is_bad


class Annotation(NamedTuple):
    onset: float  # seconds from the first sample, on the recording's clock
    duration: float
    name: str


def read_annotations(raw: mne.io.BaseRaw, path: Path) -> list[Annotation]:
    """Return the annotations of `raw`, which was opened from `path`."""
    if gaps := read_gaps(path, raw.info["sfreq"]):
        annotations = [Annotation(gap.stored_time, 0, EDF_GAP) for gap in gaps]
        for elapsed_onset, duration, name in read_elapsed_annotations(path):
            onset, is_recorded = convert_to_stored_time(elapsed_onset, gaps)
            if is_recorded or is_bad(name):
                annotations.append(Annotation(onset, duration, name))
        return annotations
    onsets = (raw.annotations.onset - raw.first_time).tolist()
    durations, names = raw.annotations.duration.tolist(), raw.annotations.description.tolist()
    annotations = list(map(Annotation, onsets, durations, names, strict=True))
    if path.suffix.casefold() in (".vhdr", ".ahdr"):
        annotations += _read_first_segment_marker(path, raw.info["sfreq"])
    if path.suffix.casefold() == ".ds":
        annotations += _find_ctf_gaps(raw)
    return annotations


def _read_first_segment_marker(path: Path, sampling_rate: float) -> list[Annotation]:
    """MNE drops a first marker of type `New Segment`, even if it is not at the first sample."""
    entries = re.findall(rb"(?im)^MarkerFile\s*=\s*(.*\S)", path.read_bytes())
    candidates = [path.parent / os.fsdecode(entry) for entry in entries]
    candidates.append(path.with_suffix(path.suffix[:2] + "mrk"))
    marker_path = next(filter(Path.is_file, candidates), None)
    if marker_path is None:
        return []
    markers = re.findall(rb"(?m)^Mk\d+=([^,]*),[^,]*,\s*(\d+)", marker_path.read_bytes())
    return [
        Annotation((int(position) - 1) / sampling_rate, 0, "New Segment/")
        for marker_type, position in markers[:1]
        if marker_type == b"New Segment" and int(position) > 1
    ]


def _find_ctf_gaps(raw: mne.io.BaseRaw) -> list[Annotation]:
    """CTF stores continuous and epoched data alike as trials. The system clock shows the gaps."""
    sampling_rate = raw.info["sfreq"]
    trial_length = round(raw.buffer_size_sec * sampling_rate)
    picks = [index for index, name in enumerate(raw.ch_names) if name.startswith("SCLK01")][:1]
    if not picks or not 1 < trial_length < raw.n_times:
        return []
    first_trial = raw.get_data(picks, 0, trial_length, verbose="error")[0]
    step = (first_trial[-1] - first_trial[0]) / (trial_length - 1)
    # Reading one channel reads the whole file, so first test whether any time is missing.
    last_time = raw.get_data(picks, raw.n_times - 1, verbose="error")[0, 0]
    if step <= 0 or abs((last_time - first_trial[0]) / step - (raw.n_times - 1)) < 2:
        return []
    clock = raw.get_data(picks, verbose="error")[0]
    starts = np.arange(trial_length, raw.n_times, trial_length)
    is_gap = clock[starts] - clock[starts - 1] > 2 * np.diff(first_trial).max()
    return [Annotation(start / sampling_rate, 0, CTF_GAP) for start in starts[is_gap].tolist()]
