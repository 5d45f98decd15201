"""Spike counts from ferret auditory cortex (Harper et al. 2016), which are sparse and skewed."""

import shutil
from pathlib import Path

import mne
import numpy as np
import pytest

from heschl.core import paths
from heschl.core.files import write_table
from heschl.formats.fits import open_fits
from heschl.formats.responses import open_responses

SAMPLING_RATE, CLIP_SECONDS, GAP_SECONDS = 100, 5, 4
# rho_cv of the default baseline on the counts as stored, without masking or detrending.
EXPECTED_RHO = {"01": 0.3952, "02": 0.0799}


def write_ferret_study(project, source, sessions, combine_repeats, mask_gaps=True):
    """Write each session as a listener with one run, in which zeros separate the clips."""
    Path("study/stimuli").mkdir(parents=True)
    for path in (source / "audio").iterdir():
        shutil.copyfile(path, Path("study/stimuli", path.name))
    for session in sessions:
        counts = combine_repeats(np.load(source / f"session{session}.npz")["spike_counts"])
        clips = np.pad(counts, ((0, 0), (GAP_SECONDS * SAMPLING_RATE // 2,) * 2, (0, 0)))
        info = mne.create_info(counts.shape[2], SAMPLING_RATE, "seeg")
        stem = f"study/sub-{session}/ieeg/sub-{session}_task-listen"
        Path(stem).parent.mkdir(parents=True)
        raw = mne.io.RawArray(np.vstack(clips).T, info, verbose="error")
        raw.save(f"{stem}_ieeg.fif", verbose="error")
        rows = []
        for index in range(len(clips)):
            onset = index * (CLIP_SECONDS + GAP_SECONDS) + GAP_SECONDS / 2
            rows.append((onset, CLIP_SECONDS, "sound", f"clip{index + 1:02}.flac"))
            if mask_gaps:
                rows.append((onset + CLIP_SECONDS, GAP_SECONDS, "BAD_gap", "n/a"))
        columns = ("onset", "duration", "trial_type", "stim_file")
        write_table(Path(f"{stem}_events.tsv"), [dict(zip(columns, r, strict=True)) for r in rows])
    project.set({"study.rate": SAMPLING_RATE, "study.highpass": None, "study.lowpass": None})
    project.set({"trf.tmin": 0, "trf.tmax": 0.15})


def average_repeats(counts):
    return counts.sum(0) / 20


def select_first_half(counts):
    return counts[0].astype(float)


@pytest.mark.parametrize(
    ("combine_repeats", "mask_gaps"), [(average_repeats, True), (select_first_half, False)]
)
def test_spike_counts_are_not_artefacts(public_data, project, combine_repeats, mask_gaps):
    sessions = [f"{number:02}" for number in range(1, 8)]
    write_ferret_study(project, public_data / "ferret-a1", sessions, combine_repeats, mask_gaps)
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        assert [listener.artefacts for listener in responses.listeners] == [[]] * 7


@pytest.mark.slow
def test_baseline_score_matches_known_value(public_data, project):
    write_ferret_study(project, public_data / "ferret-a1", EXPECTED_RHO, average_repeats)
    project.fit()
    with open_fits(paths.fits("baseline")) as fits:
        actual = {session: fits.fit("baseline", session).rho.mean() for session in EXPECTED_RHO}
    # Detrending each clip removes the small part of the score that its mean rate gave.
    assert actual == pytest.approx(EXPECTED_RHO, abs=0.005)
