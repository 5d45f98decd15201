"""Discontinuities in each format: never filtered across, and the end of a playing stimulus."""

from pathlib import Path

import edfio
import mne
import numpy as np
import pybv
import pytest
import scipy.io
import soundfile
from builders import CHANNELS, NO_AUDIO, event, write_run, write_study
from test_events import RATE, heard, marks, noise, planned, write_late_run

from heschl.core import paths
from heschl.core.files import write_table
from heschl.formats.fits import open_fits
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD, open_soundtracks
from heschl.study.file_annotations import read_annotations

STORIES = [event(2, 15, "a.wav"), event(23, 15, "b.wav")]
MARGIN = 1.5 / RATE + 0.005
STEM = "01_story"


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=())
    return Path("study")


def write_events(path, rows):
    write_table(path, rows, list(dict.fromkeys(column for row in rows for column in row)))


def write_fif_run(study, data, rows, annotations=None):
    path = write_run(study, data, RATE, STORIES, annotations=annotations, crop=777)
    write_events(path.with_name(path.name.replace("eeg.fif", "events.tsv")), rows)


def list_times(plan):
    return [round(discontinuity.time, 4) for discontinuity in plan.runs[0].discontinuities]


def read_scored_responses():
    """Return each soundtrack's scored times from its first onset, and the data at those times."""
    with open_responses(paths.RESPONSES) as responses, open_soundtracks(paths.SOUNDTRACKS) as file:
        results = []
        for index, segment in enumerate(responses.listeners[0].segments):
            is_scored = segment.valid & file.tracks[segment.soundtrack].scored(responses.rate)
            times = np.flatnonzero(is_scored) / responses.rate - LEAD
            results.append((times, responses.data("01", index)[is_scored]))
    return results


def write_brainvision(study, data, marker_lines):
    pybv.write_brainvision(
        data=data, sfreq=RATE, ch_names=CHANNELS[: len(data)], fname_base=STEM, folder_out=study
    )
    with (study / f"{STEM}.vmrk").open("a", encoding="utf-8") as file:
        file.writelines(f"Mk{i}={line}\n" for i, line in enumerate(marker_lines, 1))
    return "{listener}_story.vhdr"


def write_eeglab(study, data, events):
    """`events` are (type, latency, duration), in samples that count from 1."""
    fields = [("type", object), ("latency", float), ("duration", float)]
    channels = np.array([(name,) for name in CHANNELS[: len(data)]], [("labels", object)])
    dataset = {"nbchan": len(data), "pnts": data.shape[1], "trials": 1, "srate": float(RATE)}
    dataset |= {"data": 1e6 * data, "chanlocs": channels, "event": np.array(events, fields)}
    scipy.io.savemat(study / f"{STEM}.set", {"EEG": dataset}, appendmat=False)
    return "{listener}_story.set"


def write_edf(study, data, gaps, annotations=(), suffix="edf"):
    """Write an EDF+D or BDF+D file. `gaps` maps a record's index to the seconds lost before it."""
    file_class, signal_class = {
        "edf": (edfio.Edf, edfio.EdfSignal),
        "bdf": (edfio.Bdf, edfio.BdfSignal),
    }[suffix]
    signals = [
        signal_class(1e6 * values, RATE, label=name, physical_dimension="uV")
        for name, values in zip(CHANNELS, data, strict=False)
    ]
    padding = edfio.EdfAnnotation(0, None, "x" * 100)  # makes each record's annotation signal long
    content = bytearray(file_class(signals, annotations=[padding]).to_bytes())
    content[192:197] = f"{suffix.upper()}+D".encode()
    header_bytes, record_count = 256 * (len(data) + 2), data.shape[1] // RATE
    record_bytes = (len(content) - header_bytes) // record_count
    signal_bytes = len(data) * RATE * {"edf": 2, "bdf": 3}[suffix]
    for index in range(record_count):
        timestamp = 0.25 + index + sum(lost for first, lost in gaps.items() if first <= index)
        text = f"+{timestamp:g}\x14\x14\0"
        for onset, duration, name in annotations[index : index + 1]:
            text += f"+{0.25 + onset:g}\x15{duration:g}\x14{name}\x14\0"
        start = header_bytes + index * record_bytes
        lists = text.encode().ljust(record_bytes - signal_bytes, b"\0")
        content[start + signal_bytes : start + record_bytes] = lists
    (study / f"{STEM}.{suffix}").write_bytes(content)
    return f"{{listener}}_story.{suffix}"


# Each marks a join before sample 4540, which is 0.3 s before the second story.
TABLE_MARKERS = {
    "trial_type": {"onset": 22.7, "trial_type": "boundary"},
    "removed duration": {"onset": 22.6975, "duration": 900, "trial_type": "Boundary"},
    "value, a sample early": {"onset": 22.6925, "trial_type": "STATUS", "value": "boundary"},
    "type, a sample late": {"onset": 22.705, "duration": "NaN", "type": "boundary"},
    "numeric": {"onset": 22.7, "value": "-99.0"},
    "New Segment row": {"onset": 22.7, "duration": 0.005, "trial_type": "New Segment/"},
}
ANNOTATION_NAMES = ["boundary", "-99", "EDGE", "BAD boundary", "Comment/EDGE boundary", "epoc"]
FILE_WRITERS = {
    "vhdr": lambda study, data: write_brainvision(
        study, data, ["New Segment,,1,1,0", "New Segment,,4541,1,0"]
    ),
    "vhdr, first marker": lambda study, data: write_brainvision(
        study, data, ["New Segment,,4541,1,0"]
    ),
    "set": lambda study, data: write_eeglab(
        study, data, [("boundary", 0.5, 9000), ("boundary", 4540.5, 3000)]
    ),
}


@pytest.mark.parametrize("marker", [*TABLE_MARKERS, *ANNOTATION_NAMES, *FILE_WRITERS])
def test_step_at_discontinuity_does_not_reach_response(project, study, marker):
    data = noise()
    data[:, 4540:] += 5e-3
    if marker in FILE_WRITERS:
        project.set({"study.recordings": FILE_WRITERS[marker](study, data)})
        write_events(study / f"{STEM}_events.tsv", STORIES)
    elif marker in TABLE_MARKERS:
        write_fif_run(study, data, [*STORIES, TABLE_MARKERS[marker]])
    else:
        write_fif_run(study, data, STORIES, mne.Annotations(22.7, 0, marker))
    project.heschl("data")
    for times, response in read_scored_responses():
        assert len(times) == 16 * 50
        assert abs(response).max() < 3e-6


def test_filter_is_cut_at_dc_correction_without_ending_stimulus(project, study):
    data = noise()
    data[:, 2000:] += 5e-3
    pattern = write_brainvision(study, data, ["New Segment,,1,1,0", "DC Correction,,2001,1,0"])
    write_events(study / f"{STEM}_events.tsv", STORIES)
    assert planned(project, recordings=pattern).notes == []
    project.heschl("data")
    times, response = read_scored_responses()[0]
    assert len(times) >= 16 * 50 - 1
    assert abs(response).max() < 3e-6


def test_cut_ends_presentation_and_keeps_next_stimulus(project, study, capsys):
    """The first story would last until 17 s, and the second starts 0.4 s after its cut."""
    words = [{"onset": onset, "word": f"at {onset}"} for onset in (7.9, 8.2, 8.4, 12)]
    rows = [event(2, 15, "a.wav"), {"onset": 8, "value": "boundary"}, event(8.4, 15, "b.wav")]
    write_fif_run(study, noise(26), rows + words)
    plan = planned(project)
    assert heard(plan) == [("a.wav", 2, 6 - MARGIN, 0), ("b.wav", 8.4, 15, 0)]
    assert marks(plan, "words") == [("at 7.9", 7.9), ("at 8.4", 8.4), ("at 12", 12)]
    for command in ("check", "data"):
        project.heschl(command)
        output = capsys.readouterr().out
        assert "(1 'boundary') at 8.00 s" in output
        assert "9.0 s of sound is not scored" in output

    (first_times, _), (second_times, _) = read_scored_responses()
    np.testing.assert_allclose(first_times, np.arange(6 * 50) / 50, atol=1e-9)
    np.testing.assert_allclose(second_times, np.arange(16 * 50) / 50, atol=1e-9)
    assert [plan.runs[0].usable(*pair, 50).sum() for pair in plan.runs[0].played] == [300, 800]
    with open_soundtracks(paths.SOUNDTRACKS) as file:
        audio = file.render(file.tracks[1], 8000)
    expected = np.pad(soundfile.read(study / "stimuli/b.wav")[0], (16000, 12000))
    np.testing.assert_allclose(audio / audio.max(), expected / expected.max(), atol=1e-6)


@pytest.mark.parametrize("has_audio", [True, False])
def test_cut_stories_are_predicted_without_misalignment(project, has_audio):
    write_study(project.folder, listeners=["01"], noise=0.1)
    path = next(Path("study").rglob("*.fif"))
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    table = path.with_name(path.name.replace("eeg.fif", "events.tsv"))
    first, second = np.loadtxt(table, skiprows=1, usecols=0)
    spans = [(0, round(first) + 9), (round(first) + 12, 30 - 1 / 250), (32, None)]
    pieces = [raw.copy().crop(*span) for span in spans]
    second -= 3 - 1 / 250  # removed from the first story
    mne.concatenate_raws(pieces, verbose="error").save(path, overwrite=True, verbose="error")
    write_table(table, [event(first, 15, "a.wav"), event(second, 15, "b.wav")])
    project.set(NO_AUDIO | {"study.audio": "stimuli/{}" if has_audio else None})
    project.fit()
    with open_fits(paths.fits("baseline")) as fits:
        assert fits.fit("baseline", "01").rho.min() > 0.9


def test_cut_stimulus_may_restart_and_exceed_recording(project, study):
    rows = [event(2, 15, "a.wav"), event(9, 15, "a.wav"), event(26, 15, "b.wav")]
    annotations = mne.Annotations([8, 30 - 0.5 / RATE], 0, "boundary")
    write_fif_run(study, noise(30), rows, annotations)
    durations = [clip[2] for clip in heard(planned(project))]
    assert durations == pytest.approx([6, 15, 4], abs=0.02)


def test_discontinuity_after_offset_ends_response_tail(project, study):
    write_fif_run(study, noise(), [*STORIES, {"onset": 17.5, "trial_type": "boundary"}])
    plan = planned(project)
    assert [clip[2] for clip in heard(plan)] == [15, 15]
    assert [plan.runs[0].usable(*pair, 50).sum() for pair in plan.runs[0].played] == [775, 800]


@pytest.mark.parametrize(
    ("time", "delay", "expected"),
    [
        (23 + 0.5 / RATE, 0, [("b.wav", 23, 15, 0)]),  # the marker is rounded past the event
        (23.1, 0.2, []),  # between the event and the sound
        (22.9, -0.2, [("b.wav", 22.8875, 14.9125, 0.0875)]),
    ],
)
def test_stimulus_is_aligned_only_in_segment_of_its_event(project, study, time, delay, expected):
    write_fif_run(study, noise(), STORIES, mne.Annotations(time, 0, "boundary"))
    assert heard(planned(project, delay=delay))[1:] == expected


def test_discontinuity_before_cropped_start_ends_stimulus(project, study):
    rows = [event(-8, 15, "a.wav"), {"onset": -2, "trial_type": "boundary"}, STORIES[1]]
    write_fif_run(study, noise(), rows)
    assert heard(planned(project, partial=True)) == [("b.wav", 23, 15, 0)]


@pytest.mark.parametrize("name", ["BAD_blink", "BAD_ACQ_SKIP", "edge"])
def test_bad_span_does_not_end_stimulus(project, study, name):
    write_fif_run(study, noise(), STORIES, mne.Annotations(8, 2, name))
    plan = planned(project)
    assert (list_times(plan), heard(plan)[0][2]) == ([], 15)
    assert {(round(start, 4), round(stop, 4)) for start, stop in plan.runs[0].bad} == {(8, 10)}


@pytest.mark.parametrize("word", ["boundary", "edge", "EDGE"])
@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (["trial_type", "word"], {}),
        (["trial_type"], {"word_column": "trial_type"}),
        (["value"], {"word_column": "value", "word_rows": {"kind": "word"}}),
        (["value"], {}),
    ],
)
def test_word_with_marker_name_is_no_discontinuity(project, study, word, columns, settings):
    row = {"onset": 8, "kind": "word"} | dict.fromkeys(columns, word)
    write_fif_run(study, noise(), [*STORIES, row], mne.Annotations(8, 0, word))
    plan = planned(project, **settings)
    assert (list_times(plan), heard(plan)[0][2]) == ([], 15)


def test_boundary_in_the_word_column_without_a_type_is_refused(project, study, refusal):
    write_fif_run(study, noise(), [*STORIES, {"onset": 8, "value": "boundary"}])
    project.set({"study.word_column": "value"})
    assert "may be a word or EEGLAB's discontinuity" in refusal("data")


def test_annotation_is_artefact_unless_it_repeats_word(project, study):
    rows = [*STORIES, {"onset": 8, "word": "edge"}, {"onset": 9, "word": "bad"}]
    write_fif_run(study, noise(), rows, mne.Annotations([8, 9, 12], 0.5, ["edge", "bad", "bad"]))
    np.testing.assert_allclose(planned(project).runs[0].bad, [(12, 12.5)], atol=1e-5)


def test_derivative_inherits_edf_gaps_of_original(project, study):
    original = study / "sub-01/eeg/sub-01_task-story_eeg.edf"
    original.parent.mkdir(parents=True)
    write_edf(study, noise(), {12: 30})
    (study / f"{STEM}.edf").rename(original)
    rows = [STORIES[0], event(53, 15, "b.wav")]
    write_events(original.with_name("sub-01_task-story_events.tsv"), rows)
    raw = mne.io.read_raw(original, preload=True, verbose="error").crop(1)
    raw.save(study / "sub-01_task-story_proc-clean_raw.fif", verbose="error")
    plan = planned(project, recordings="sub-{listener}_*_raw.fif", edf_clock="elapsed")
    assert heard(plan) == [("a.wav", 1, 10 - MARGIN, 0), ("b.wav", 22, 15, 0)]


def test_missing_value_code_is_no_discontinuity(project, study):
    write_fif_run(study, noise(), [*STORIES, {"onset": 8, "trial_type": "rating", "value": -99}])
    assert list_times(planned(project)) == []


def test_boundary_in_stimulus_column_is_stimulus_only_with_audio_file(project, study):
    annotations = mne.Annotations([2, 23], [15, 15], ["a", "boundary"])
    write_fif_run(study, noise(), [{"onset": 0}], annotations)
    settings = {"events": "annotations", "stimulus_column": "trial_type", "audio": "stimuli/{}.wav"}
    plan = planned(project, **settings)
    assert (list_times(plan), len(heard(plan))) == ([23], 1)
    (study / "stimuli/b.wav").rename(study / "stimuli/boundary.wav")
    plan = planned(project)
    assert (list_times(plan), len(heard(plan))) == ([], 2)


def test_boundary_in_stimulus_column_without_audio_is_refused(project, study, refusal):
    rows = [event(2, 15, "", trial_type="a"), event(23, 15, "", trial_type="boundary")]
    write_fif_run(study, noise(), rows)
    project.set(NO_AUDIO | {"study.stimulus_column": "trial_type"})
    assert "may be a stimulus or a discontinuity" in refusal("data")
    assert list_times(planned(project, rows={"trial_type": "a"})) == [23]
    assert len(heard(planned(project, rows={"trial_type": ["a", "boundary"]}))) == 2


def test_ignored_markers_are_no_discontinuities(project, study):
    rows = [*STORIES, {"onset": 8, "trial_type": "boundary"}]
    write_fif_run(study, noise(), rows, mne.Annotations([8, 30], 0, ["boundary", "New Segment/"]))
    assert list_times(planned(project)) == [8, 30]
    assert list_times(planned(project, ignored_markers="Boundary")) == [30]
    assert list_times(planned(project, ignored_markers=["New Segment"])) == [8]


@pytest.mark.parametrize("suffix", ["edf", "bdf"])
def test_edf_gap_requires_clock_of_later_onsets(project, study, refusal, suffix):
    """30 s are missing after 12 s, so the second story is at 23 s stored and 53 s elapsed."""
    pattern = write_edf(study, noise(), {12: 30}, [(60, 2, "BAD_blink")], suffix)
    table = study / f"{STEM}_events.tsv"
    write_events(table, STORIES)
    project.set({"study.recordings": pattern})
    for command in ("check", "data"):
        message = refusal(command)
        assert all(part in message for part in ("EDF+D", "30 s at 12 s", "study.edf_clock"))
    expected = [("a.wav", 2, 10 - MARGIN, 0), ("b.wav", 23, 15, 0)]
    assert heard(planned(project, edf_clock="stored")) == expected
    write_events(table, [STORIES[0], event(53, 15, "b.wav")])
    plan = planned(project, edf_clock="elapsed")
    assert heard(plan) == expected
    assert (30, 32) in plan.runs[0].bad
    write_events(table, STORIES)
    assert "starts at 23 s, in a gap" in refusal("data")


def test_edf_annotations_are_moved_to_stored_time(project, study):
    annotations = [(2, 0, "a.wav"), (54.5, 0, "b.wav")]
    pattern = write_edf(study, noise(), {19: 1.5, 21: 30}, annotations)
    plan = planned(project, recordings=pattern, events="annotations", stimulus_column="trial_type")
    assert heard(plan) == [("a.wav", 2, 15, 0), ("b.wav", 23, 15, 0)]
    assert list_times(plan) == [19, 21]


def test_edf_declared_discontinuous_without_gaps_is_accepted(project, study):
    write_events(study / f"{STEM}_events.tsv", STORIES)
    plan = planned(project, recordings=write_edf(study, noise(), {}))
    assert (list_times(plan), len(heard(plan))) == ([], 2)


@pytest.mark.parametrize("gap_trials", [[], [2, 5]])
def test_ctf_gaps_are_read_from_system_clock(gap_trials):
    clock = 1000 + 20 * np.arange(8 * RATE)
    for trial in gap_trials:
        clock[trial * RATE :] += 500
    raw = mne.io.RawArray([clock], mne.create_info(["SCLK01-177"], RATE), verbose="error")
    raw.buffer_size_sec = 1.0  # MNE's CTF reader sets it to the trials' duration
    assert [item.onset for item in read_annotations(raw, Path("run.ds"))] == gap_trials


@pytest.mark.parametrize("delay", [0, 0.04])
def test_timing_ignores_audio_channel_after_cut_and_in_bad_span(project, study, refusal, delay):
    write_late_run(study, delay, 0, "waveform", 1000)
    path = next(study.rglob("*.fif"))
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    data = np.delete(raw.get_data(), np.s_[44_000:45_300], axis=1)
    data[:, 44_000:] += 2
    data[:, 12_000:25_000] = np.nan
    raw = mne.io.RawArray(data, raw.info, verbose="error")
    raw.set_annotations(mne.Annotations([12, 44], [13, 1.3], ["BAD_ACQ_SKIP", "boundary"]))
    raw.save(path, overwrite=True, verbose="error")
    if delay:
        assert "from where the events put it" in refusal("data")
    assert abs(planned(project, delay=delay).runs[0].timing.worst) < 0.003
