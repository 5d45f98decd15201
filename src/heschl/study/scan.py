"""The first pass over a run's samples: its artefacts, flat channels and trends."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from heschl.core.console import say
from heschl.core.errors import InputError
from heschl.formats.responses import Artefact
from heschl.formats.soundtracks import LEAD, SCORED_AFTER, first_sample
from heschl.study.activity import Activity, measure_activity
from heschl.study.artefacts import Detection, detect_artefacts
from heschl.study.blocks import BlockReader, SampleRange
from heschl.study.discontinuities import find_segment
from heschl.study.plan import MIN_SECONDS, Hearer, Run
from heschl.study.settings import StudySettings
from heschl.study.signals import Span, find_valid_segments
from heschl.study.trends import MIN_SILENCE_RATIO, Trend, compute_means, fit_trends


@dataclass(frozen=True)
class RunScan:
    artefacts: list[Artefact]
    masked_spans: list[Span]  # of the artefacts
    trends: list[Trend]  # one for each segment between BAD spans and artefacts
    is_flat: NDArray[np.bool_]  # (channels,): constant throughout some soundtrack
    typical_peaks: NDArray[np.float64]  # (channels,); 0 where unknown


def has_silent_baselines(listener: Hearer) -> bool:
    """Return whether every run has enough silence around its stimuli to give its offsets.

    It is decided for all runs together, so that they have the same zero level.
    """
    for run in listener.runs:
        segments = find_valid_segments(run.bad, run.recording)
        scored_length, padded_length = (
            _measure_overlap(_find_scored_ranges(run, margin), segments) for margin in (0, LEAD)
        )
        if padded_length - scored_length < MIN_SILENCE_RATIO * scored_length:
            return False
    return True


def scan_run(reader: BlockReader, run: Run, study: StudySettings, use_silence: bool) -> RunScan:
    """`use_silence` is the listener's `has_silent_baselines`."""
    recording, channels = run.recording, reader.channels
    segments = find_valid_segments(run.bad, recording)
    activity = measure_activity(reader, segments)
    is_scored = activity.compute_overlap_mask(_find_scored_ranges(run))

    detections: list[Detection] = []
    typical_peaks = np.zeros(len(channels))
    if study.artefact_threshold is not None:
        channel_types = [recording.types[name] for name in channels]
        detections, typical_peaks = detect_artefacts(
            activity, segments, is_scored, channel_types, study.artefact_threshold
        )
    masked_spans = [(d.start / recording.rate, d.stop / recording.rate) for d in detections]
    segments = find_valid_segments([*run.bad, *masked_spans], recording)

    if study.highpass is None and study.detrend:
        is_silent = np.zeros_like(is_scored)
        if use_silence:
            is_silent = activity.compute_overlap_mask(_find_scored_ranges(run, LEAD)) & ~is_scored
        trends = fit_trends(activity, segments, is_scored, is_silent)
    else:  # an FIR filter passes a fraction of a large offset
        trends = compute_means(activity, segments)
    artefacts = [
        Artefact(
            recording.path.name,
            round(start / recording.sfreq, 6),
            round((stop - start) / recording.sfreq, 6),
            [channels[index] for index in channel_indices],
        )
        for start, stop, channel_indices in detections
    ]
    is_flat = _find_flat_channels(activity, segments, run)
    return RunScan(artefacts, masked_spans, trends, is_flat, typical_peaks)


def report_scan(scan: RunScan) -> None:
    for artefact in scan.artefacts:
        say(f"Masked an artefact in {artefact}.")


def mask_artefacts(listener: Hearer, scans: list[RunScan]) -> Hearer:
    """Return `listener` with the artefacts of `scans` as BAD spans."""
    runs = [
        replace(run, bad=[*run.bad, *scan.masked_spans])
        for run, scan in zip(listener.runs, scans, strict=True)
    ]
    return replace(listener, runs=runs)


def validate_scans(listener: Hearer, scans: list[RunScan], study: StudySettings) -> None:
    """Raise InputError if artefacts fill a run, or leave `listener` too little response."""
    _validate_run_amplitudes(listener, scans, study)
    artefacts = [artefact for scan in scans for artefact in scan.artefacts]
    if not artefacts:
        return
    runs = mask_artefacts(listener, scans).runs
    sample_count = sum(
        run.usable(start, track, study.rate).sum() for run in runs for start, track in run.played
    )
    if sample_count < MIN_SECONDS * study.rate:
        longest = max(artefacts, key=lambda artefact: artefact.duration)
        raise InputError(
            f"Listener {listener.name} has only {sample_count / study.rate:.1f} s of usable "
            f"response after masking artefacts, and needs {MIN_SECONDS} s. The longest is in "
            f"{longest}. Mark faulty channels bad in channels.tsv, leave the listener out of "
            "study.listeners, or raise study.artefact_threshold (null turns masking off)."
        )


def _validate_run_amplitudes(listener: Hearer, scans: list[RunScan], study: StudySettings) -> None:
    """An artefact that lasts a whole run is only apparent beside the other runs."""
    if study.artefact_threshold is None:
        return
    peaks = np.array([scan.typical_peaks for scan in scans])
    median_peaks = np.quantile(peaks, 0.5, axis=0, method="lower")
    ratios = peaks / np.where(median_peaks > 0, median_peaks, np.inf)
    for run_index, channel_index in np.argwhere(ratios > study.artefact_threshold):
        recording = listener.runs[run_index].recording
        raise InputError(
            f"{recording.path}: channel {listener.channels[channel_index]} has "
            f"{ratios[run_index, channel_index]:.0f} times its amplitude in the listener's other "
            f"runs, during most of the run (0 to {recording.duration:g} s). Check the units, mark "
            "the channel bad in channels.tsv, put the run in study.exclude, or raise "
            "study.artefact_threshold (null turns this check off)."
        )


def _find_scored_ranges(run: Run, margin: float = 0) -> list[SampleRange]:
    """Return the disjoint ranges of samples within `margin` seconds of a scored time.

    No range crosses a discontinuity, beyond which the sound is unknown.
    """
    spans = []
    for start, track in run.played:
        for clip in track.clips:
            onset, offset = start + clip.onset, start + clip.offset
            earliest, latest = find_segment(run.discontinuities, (onset + offset) / 2)
            spans.append(
                (max(earliest, onset - margin), min(latest, offset + SCORED_AFTER + margin))
            )
    ranges: list[SampleRange] = []
    for span in sorted(spans):
        first, last = (first_sample(time, run.recording.rate) for time in span)
        if ranges and first <= ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(last, ranges[-1][1]))
        else:
            ranges.append((first, last))
    return ranges


def _measure_overlap(ranges: list[SampleRange], segments: list[SampleRange]) -> int:
    """Return the number of samples that lie in both `ranges` and `segments`."""
    bounds = np.array(ranges)
    return sum(int(np.diff(np.clip(bounds, start, stop)).sum()) for start, stop in segments)


def _find_flat_channels(
    activity: Activity, segments: list[SampleRange], run: Run
) -> NDArray[np.bool_]:
    """Return which channels are constant in all segments of at least 1 s of some soundtrack."""
    sampling_rate = run.recording.rate
    is_flat = np.zeros(len(activity.means), bool)
    for start, track in run.played:
        first = first_sample(start + track.clips[0].onset, sampling_rate)
        last = first_sample(start + track.duration, sampling_rate)
        overlaps = [(max(first, segment[0]), min(last, segment[1])) for segment in segments]
        parts = [activity.find_windows(a, b) for a, b in overlaps if b - a >= sampling_rate]
        is_constant = np.full(len(is_flat), bool(parts))
        for windows in parts:
            means = activity.means[:, windows]
            is_constant &= ~activity.stds[:, windows].any(1)
            is_constant &= np.isclose(means, means[:, :1], 1e-13, 0).all(1)
        is_flat |= is_constant
    return is_flat
