"""Reconciling an events table's onsets with its `sample` column and with the recording's clock."""

import math
import re
from collections.abc import Callable

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.core.tables import Row
from heschl.study.edf_gaps import convert_to_stored_time, read_gaps
from heschl.study.files import RunFile
from heschl.study.markers import is_bad
from heschl.study.settings import StudySettings

# A rate that is nearer to the recording's is a clock error, not the rate before resampling.
_MIN_RATE_RATIO = 1.01
_MIN_RATE_RATIO_OF_ONE_ONSET = 1.2  # a single onset agrees with its sample at some rate


def replace_onset(row: Row, onset: float) -> Row:
    return Row(row.where, row.cells | {"onset": repr(float(onset))})


def get_rounding_unit(value: float) -> float:
    """Return the unit of the last nonzero decimal of `value`, from 1e-6 to 1."""
    return next((10.0**-digits for digits in range(6) if round(value, digits) == value), 1e-6)


def _parse_number(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


class _SampleColumn:
    """The rows that have both an `onset` and a `sample`."""

    def __init__(self, rows: list[Row]) -> None:
        onsets = np.array([_parse_number(row["onset"]) for row in rows])
        self.all_samples = np.array([_parse_number(row["sample"]) for row in rows])
        self.indices = np.flatnonzero(~np.isnan(onsets + self.all_samples))
        self.onsets = onsets[self.indices]
        self.samples = self.all_samples[self.indices]
        # An onset such as 20 is exact or else too coarse, so at least two decimals are assumed.
        units = np.minimum([get_rounding_unit(onset) for onset in self.onsets.tolist()], 0.01)
        self._onset_tolerance = units / 2 + abs(self.onsets) * np.finfo(np.float32).eps

    def compute_differences(self, sampling_rate: float, origin: float) -> NDArray[np.float64]:
        """Return sample time minus onset, if the first sample is counted as `origin` seconds."""
        return self.samples / sampling_rate - origin - self.onsets

    def find_mismatches(self, sampling_rate: float, origin: float) -> NDArray[np.bool_]:
        """A sample may be rounded either way and count from 0 or 1: -1 to +2 samples in all."""
        errors = self.compute_differences(sampling_rate, origin) - 0.5 / sampling_rate
        return abs(errors) > 1.5 / sampling_rate + self._onset_tolerance

    def estimate_other_rate(self, sampling_rate: float, origin: float) -> float | None:
        """Return the rate that the columns imply, if it is clearly not `sampling_rate`."""
        times = self.onsets + origin
        last = times.argmax()
        if times[last] <= 0 or self.samples[last] <= 1:
            return None
        rate = float((self.samples[last] - 0.5) / times[last])
        is_verifiable = len(np.unique(times[times > 0])) > 1
        min_ratio = _MIN_RATE_RATIO if is_verifiable else _MIN_RATE_RATIO_OF_ONE_ONSET
        return rate if max(rate / sampling_rate, sampling_rate / rate) > min_ratio else None

    def agrees_at_other_rate(self, sampling_rate: float, origin: float) -> bool:
        rate = self.estimate_other_rate(sampling_rate, origin)
        if rate is None:
            return False
        # The estimate carries the rounding of one row, which the nearest integer may remove.
        rates = (rate, max(1, round(rate)))
        return any(not self.find_mismatches(candidate, origin).any() for candidate in rates)


def _is_derivative(file: RunFile, study: StudySettings) -> bool:
    """Whether `file` may have been resampled after its `sample` column was written."""
    if "derivatives" in file.path.parts or re.search("_(proc|desc)-", file.path.name):
        return True
    return study.recordings is not None and file.bids is None


def reconcile_samples(
    rows: list[Row],
    raw: mne.io.BaseRaw,
    file: RunFile,
    study: StudySettings,
    is_stimulus: Callable[[Row], bool],
) -> list[Row]:
    """Return `rows` with the onsets that study.onset_source selects, or refuse a disagreement."""
    if study.onset_source == "onset" or not any(row["sample"] for row in rows):
        return rows
    column = _SampleColumn(rows)
    if not len(column.indices):
        return rows
    sampling_rate = raw.info["sfreq"]
    # BIDS counts from the file's first sample, and `mne.find_events` from `first_samp`.
    origins = (0.0, raw.first_time)
    # Samples beyond the file's end cannot be at its rate, even if it is stored as raw data.
    may_be_resampled = column.samples.max() > raw.last_samp + 2 or _is_derivative(file, study)
    if may_be_resampled and any(column.agrees_at_other_rate(sampling_rate, t) for t in origins):
        return rows
    origin = min(origins, key=lambda t: abs(column.compute_differences(sampling_rate, t)).max())
    mismatches = column.find_mismatches(sampling_rate, origin)
    differences = column.compute_differences(sampling_rate, origin)
    if study.onset_source == "auto" and not mismatches.any():
        return rows

    worst = np.where(mismatches, abs(differences), 0).argmax()
    row = rows[column.indices[worst]]
    description = (
        f"{row.where}: onset is {row['onset']} s, but sample is {row['sample']}, which is "
        f"{column.onsets[worst] + differences[worst]:.4f} s at {sampling_rate:g} Hz. The columns "
        f"differ by up to {1000 * abs(differences[worst]):.1f} ms, in {mismatches.sum()} of "
        f"{len(mismatches)} rows."
    )
    if study.onset_source == "auto":
        raise InputError(
            f"{description} Set study.onset_source to onset or to sample, whichever is correct."
        )
    if may_be_resampled and mismatches.any() and column.estimate_other_rate(sampling_rate, origin):
        raise InputError(
            f"{description} study.onset_source is sample, but the recording seems to have been "
            "resampled. Write the samples at its rate, or set study.onset_source to onset."
        )

    order = column.onsets.argsort()  # a row without a sample moves as its neighbours do
    known_onsets, known_differences = column.onsets[order], differences[order]
    retimed_rows = []
    for row, sample in zip(rows, column.all_samples, strict=True):
        if not np.isnan(sample):
            row = replace_onset(row, sample / sampling_rate - origin)
        elif mismatches.any() and is_stimulus(row):
            raise InputError(
                f"{row.where} starts a stimulus, but has no sample, and study.onset_source is "
                "sample. Add it, or set study.onset_source to onset."
            )
        elif not math.isnan(onset := _parse_number(row["onset"])):
            row = replace_onset(row, onset + np.interp(onset, known_onsets, known_differences))
        retimed_rows.append(row)
    return retimed_rows


def remove_edf_gaps(
    rows: list[Row],
    raw: mne.io.BaseRaw,
    file: RunFile,
    study: StudySettings,
    is_stimulus: Callable[[Row], bool],
) -> list[Row]:
    """Return `rows` on the clock of the stored samples, without those in a gap of an EDF+D file."""
    gaps = read_gaps(file.path, raw.info["sfreq"]) if study.edf_clock != "stored" else []
    if not gaps:
        return rows
    stored_rows = []
    for row in rows:
        onset = _parse_number(row["onset"])
        if math.isnan(onset) or onset < gaps[0].elapsed_start:
            stored_rows.append(row)
            continue
        if study.edf_clock is None:
            raise InputError(
                f"{file.path} is discontinuous (EDF+D), with a gap of "
                f"{gaps[0].elapsed_stop - gaps[0].elapsed_start:g} s at {gaps[0].stored_time:g} s, "
                f"so the onset {onset:g} s in {row.where} is ambiguous. Set study.edf_clock to "
                "elapsed if onsets include the gaps, as the file's annotations do, or to stored "
                "if they count only recorded samples."
            )
        stored_time, is_recorded = convert_to_stored_time(onset, gaps)
        if is_recorded or is_bad(row["trial_type"]):
            stored_rows.append(replace_onset(row, stored_time))
        elif is_stimulus(row) and not study.partial:
            raise InputError(
                f"{row.where}: a stimulus starts at {onset:g} s, in a gap of {file.path} (EDF+D). "
                "Check study.edf_clock, or set study.partial to true to leave the stimulus out."
            )
    return stored_rows
