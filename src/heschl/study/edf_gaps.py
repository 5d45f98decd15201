"""Gaps between the data records of EDF+D and BDF+D files.

MNE joins the records without reading their timestamps. The file then has two clocks: `stored`
time counts the samples, and `elapsed` time, which its annotations use, also counts the gaps.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heschl.core.errors import InputError

_BLOCK_BYTES = 256  # of the fixed header, and of each signal's header
_LABEL_BYTES = 16
_SAMPLE_COUNT_OFFSET = 216  # bytes for each signal that precede the samples per record
# A time-stamped annotation list: an onset, an optional duration, and texts.
_ANNOTATION_LIST = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\x00]*)")


@dataclass(frozen=True)
class Gap:
    """All times are in seconds from the first sample."""

    stored_time: float
    elapsed_start: float
    elapsed_stop: float


def read_gaps(path: Path, sampling_rate: float) -> list[Gap]:
    """Return the gaps of a sample or more. Continuous files and other formats have none."""
    if path.suffix.casefold() not in (".edf", ".bdf"):
        return []
    with path.open("rb") as file:
        header = file.read(_BLOCK_BYTES)
    if header[192:197] not in (b"EDF+D", b"BDF+D"):
        return []
    record_duration = _parse_number(header[244:252])
    timestamps = np.array([_parse_timestamp(record, path) for record in _read_records(path)])
    starts = (timestamps - timestamps[:1]).tolist()
    is_gap = abs(np.diff(timestamps) - record_duration) * sampling_rate > 0.99
    return [
        Gap((index + 1) * record_duration, starts[index] + record_duration, starts[index + 1])
        for index in np.flatnonzero(is_gap).tolist()
    ]


def read_elapsed_annotations(path: Path) -> list[tuple[float, float, str]]:
    """Return each annotation's onset in elapsed time, its duration and its text.

    MNE's raw reader omits those whose elapsed time exceeds the stored duration, and
    `mne.read_annotations` also searches the bytes of the signals.
    """
    records = _read_records(path)
    origin = _parse_timestamp(records[0], path)
    return [
        (float(onset) - origin, float(duration or 0), text.decode(errors="replace"))
        for record in records
        for onset, duration, texts in _ANNOTATION_LIST.findall(record)
        for text in texts.split(b"\x14")
        if text
    ]


def _parse_number(field: bytes) -> float:
    return float(field.partition(b"\0")[0])


def _parse_timestamp(record: bytes, path: Path) -> float:
    if match := _ANNOTATION_LIST.match(record):
        return float(match[1])
    raise InputError(
        f"{path} is declared discontinuous (EDF+D), but a data record has no timestamp, so its "
        "gaps are unknown. Export it again, or list it in study.exclude."
    )


def _read_records(path: Path) -> list[bytes]:
    """Return the bytes of the annotation signals in each data record."""
    sample_bytes = 3 if path.suffix.casefold() == ".bdf" else 2
    with path.open("rb", buffering=0) as file:
        signal_count = int(_parse_number(file.read(_BLOCK_BYTES)[252:]))
        fields = file.read(_BLOCK_BYTES * signal_count)
        labels = np.frombuffer(fields, f"S{_LABEL_BYTES}", signal_count)
        counts = np.frombuffer(fields, "S8", signal_count, _SAMPLE_COUNT_OFFSET * signal_count)
        byte_counts = [sample_bytes * int(_parse_number(count)) for count in counts]
        annotation_signals = [
            (sum(byte_counts[:index]), byte_counts[index])
            for index, label in enumerate(labels)
            if label.strip() in (b"EDF Annotations", b"BDF Annotations")
        ]
        record_bytes, records = sum(byte_counts), []
        for start in range(file.tell(), path.stat().st_size - record_bytes + 1, record_bytes):
            parts = []
            for offset, byte_count in annotation_signals:
                file.seek(start + offset)
                parts.append(file.read(byte_count).rstrip(b"\0"))
            records.append(b"\0".join(parts))
    return records


def convert_to_stored_time(elapsed_time: float, gaps: list[Gap]) -> tuple[float, bool]:
    """Return the stored time, and whether it was recorded. A time in a gap maps to the join."""
    index = bisect_right(gaps, elapsed_time + 1e-9, key=lambda gap: gap.elapsed_start) - 1
    if index < 0:
        return elapsed_time, True
    time_after_gap = elapsed_time - gaps[index].elapsed_stop
    return gaps[index].stored_time + max(time_after_gap, 0), time_after_gap > -1e-6
