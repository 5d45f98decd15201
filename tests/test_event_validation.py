"""Events that disagree with their `sample` column, with their audio or with each other."""

from pathlib import Path

import mne
import numpy as np
import pytest
import soundfile
from builders import event, write_run, write_study
from test_discontinuities import write_events
from test_events import RATE, heard, marks, noise, planned

from heschl.core.errors import InputError
from heschl.core.files import write_table
from heschl.study import plan

ONSETS = (2.1234, 23.5678)
FIRST_SAMPLE = 4321


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=())
    return Path("study")


def create_rows(onsets, samples):
    return [
        event(onset, 15, name, sample=sample)
        for onset, name, sample in zip(onsets, ("a.wav", "b.wav"), samples, strict=True)
    ]


def list_onsets(study_plan):
    return [clip[1] for clip in heard(study_plan)]


@pytest.mark.parametrize(
    ("onsets", "samples"),
    [
        (ONSETS, (424, 4713)),  # rounded down
        (ONSETS, (426, 4715)),  # rounded up, from 1
        (ONSETS, (425.68, 4714.56)),  # EEGLAB's latencies
        (ONSETS, (425 + FIRST_SAMPLE, 4714 + FIRST_SAMPLE)),
        ((2.12, 23.57), (426, 4715)),
        (ONSETS, (2123, 23568)),  # at 1000 Hz, which is beyond the end of this file
        (ONSETS, ("n/a", 4714)),
        (ONSETS, ("n/a", "n/a")),
        (ONSETS, ("piano", "violin")),
    ],
)
def test_sample_conventions_are_accepted(project, study, onsets, samples):
    write_run(study, noise(), RATE, create_rows(onsets, samples), crop=FIRST_SAMPLE)
    assert list_onsets(planned(project)) == list(onsets)


@pytest.mark.parametrize(
    ("onsets", "difference"),
    [((1.84, 23.84), "160.0 ms"), ((2, 24.02), "20.0 ms"), ((1, 12), "12000.0 ms")],
    ids=["offset", "one row", "wrong rate"],
)
def test_onset_and_sample_mismatch_is_refused(project, study, refusal, onsets, difference):
    write_run(study, noise(), RATE, create_rows(onsets, (400, 4800)))
    for command in ("check", "data"):
        message = refusal(command)
        assert all(part in message for part in ("events.tsv", difference, "study.onset_source"))
    assert list_onsets(planned(project, onset_source="sample")) == [2, 24]
    assert list_onsets(planned(project, onset_source="onset")) == list(onsets)


def test_onset_source_sample_moves_rows_without_sample(project, study, refusal):
    path = write_run(study, noise(), RATE, [{"onset": 0}])
    table = path.with_name(path.name.replace("eeg.fif", "events.tsv"))
    write_events(table, [*create_rows((1.8, 23.8), (400, 4800)), {"onset": 5.8, "word": "one"}])
    assert marks(planned(project, onset_source="sample"), "words") == [("one", 6)]
    write_events(table, create_rows((1.8, 23.8), (400, "n/a")))
    assert "line 3 starts a stimulus, but has no sample" in refusal("data")


def test_sample_is_compared_in_separate_table_and_sidecar(project, study, refusal):
    write_run(study, noise(), RATE, [{"onset": 6, "sample": 1200, "word": "one"}])
    rows = [event(2, 15, "a.wav", sample=400, run=1), event(2, 15, "a.wav", sample=2000, run=2)]
    write_table(study / "onsets.csv", rows)
    assert list_onsets(planned(project, events="onsets.csv")) == [2]
    write_table(study / "onsets.csv", [rows[1] | {"run": 1}])
    assert "onsets.csv, line 2: onset is 2 s, but sample is 2000" in refusal("data")
    write_table(study / "onsets.csv", rows)
    write_run(study, noise(), RATE, [{"onset": 6, "sample": 1240, "word": "one"}])
    assert "events.tsv, line 2: onset is 6 s, but sample is 1240" in refusal("data")


@pytest.mark.parametrize("has_own_table", [True, False])
def test_resampled_derivative_keeps_samples_of_original(project, study, refusal, has_own_table):
    directory = study / "derivatives/clean"
    directory.mkdir(parents=True)
    stem = "sub-01_task-listen_run-01_proc-clean"

    def write_tables(rows):
        path = write_run(study, noise(), RATE, rows)
        raw = mne.io.read_raw(path, preload=True, verbose="error").resample(64, verbose="error")
        raw.save(directory / f"{stem}_raw.fif", overwrite=True, verbose="error")
        if has_own_table:
            write_table(directory / f"{stem}_events.tsv", rows)

    write_tables(create_rows(ONSETS, (425, 4714)))
    pattern = "derivatives/clean/sub-{listener}_*_raw.fif"
    assert list_onsets(planned(project, recordings=pattern)) == list(ONSETS)
    write_tables(create_rows(ONSETS, (457, 4746)))
    assert "study.onset_source" in refusal("data")
    project.set({"study.onset_source": "sample"})
    if has_own_table:
        assert "seems to have been resampled" in refusal("data")
    else:
        assert list_onsets(planned(project)) == [2.285, 23.73]


def test_planning_opens_each_recording_once(project, study, monkeypatch):
    write_run(study, noise(), RATE, create_rows((2, 24), (400, 4800)))
    files, open_raw = [], plan.open_raw

    def record_call(file):
        files.append(file)
        return open_raw(file)

    for module in ("plan", "tables"):
        monkeypatch.setattr(f"heschl.study.{module}.open_raw", record_call)
    planned(project, onset_source="sample")
    assert len(files) == 1


@pytest.mark.parametrize(
    ("audio_duration", "event_duration", "is_accepted"),
    [
        (11.6, 12, True),
        (14.2, 15, True),
        (12.42, 12.5, True),
        (15, 15.083, True),
        (6, 15, False),
        (11.025, 12, False),  # 44.1 kHz read as 48 kHz
        (15, 15.3, False),
    ],
)
def test_event_longer_than_audio_is_refused_beyond_rounding(
    project, study, audio_duration, event_duration, is_accepted
):
    samples = np.random.default_rng(0).normal(0, 0.05, round(audio_duration * 8000))
    soundfile.write(study / "stimuli/c.flac", samples, 8000)
    write_run(study, noise(), RATE, [event(2, event_duration, "c.flac"), event(23, 0, "b.wav")])
    if not is_accepted:
        with pytest.raises(InputError, match=r"'c.flac' lasts only .*study\.playback to whole"):
            planned(project)
        project.set({"study.playback": "whole"})
    assert heard(planned(project))[0][2] == audio_duration


def test_event_longer_than_audio_after_offset_is_refused(project, study, refusal):
    write_run(study, noise(), RATE, [event(2, 15, "a.wav", start=4)])
    project.set({"study.offset_column": "start"})
    assert "lasts only 11 s after the offset of 4 s" in refusal("check")


@pytest.mark.parametrize("second_onset", [2, 2.004])
def test_two_sounds_at_one_onset_require_mix_sounds(project, study, refusal, second_onset):
    rows = [event(2, 15, "a.wav"), event(23, 15, "a.wav"), event(second_onset, 15, "b.wav")]
    write_run(study, noise(), RATE, rows)
    for command in ("check", "data"):
        message = refusal(command)
        assert all(part in message for part in ("line 2", "line 4", "'b.wav'", "study.mix_sounds"))
    study_plan = planned(project, mix_sounds=True)
    assert list_onsets(study_plan) == [2, second_onset, 23]
    assert "15.0 s of its sounds overlap" in study_plan.notes[0]


def test_duplicate_row_is_refused_despite_mix_sounds(project, study, refusal):
    write_run(study, noise(), RATE, [event(2, 15, "a.wav")] * 2)
    project.set({"study.mix_sounds": True})
    assert "Remove the duplicate row" in refusal("check")
