import shutil

import mne
import numpy as np
import pytest
import soundfile
from builders import NO_AUDIO, event, write_run, write_study

from heschl.core import paths
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD, open_soundtracks

STORY = [event(5, 15, "a.wav")]


def noise(seconds=30, rate=200):
    return 1e-6 * np.random.default_rng(1).normal(size=(4, seconds * rate))


def stored(project):
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        listener = responses.listeners[0]
        return listener, responses.data(listener.name, 0)


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=())
    return project.folder / "study"


def test_listeners_share_soundtracks_by_content(project, study):
    shutil.copy(study / "stimuli/a.wav", study / "stimuli/copy.wav")
    write_run(study, noise(), 200, STORY)
    write_run(study, noise(), 200, [event(7.3311, 15, "a.wav")], "02")
    write_run(study, noise(), 200, [event(5, 15, "copy.wav")], "03")
    project.heschl("data")
    with open_soundtracks(paths.SOUNDTRACKS) as result:
        assert len(result.tracks) == 2
        assert len({track.clips[0].key for track in result.tracks}) == 1


def test_a_stream_is_rebuilt_from_its_triggers(project, study):
    click = np.zeros(4000)
    click[1000] = 1
    soundfile.write(study / "stimuli/click.flac", click, 16000)
    onsets = 1 + np.cumsum(np.random.default_rng(0).uniform(0.3, 1, 30)).round(3)
    write_run(study, noise(), 200, [event(t, 0, "click.flac", word="null") for t in onsets])
    project.heschl("data")
    with open_soundtracks(paths.SOUNDTRACKS) as result:
        (track,) = result.tracks
        clicks = np.flatnonzero(result.render(track, 16000))
    words = np.array([word.onset for word in track.words])
    np.testing.assert_allclose(words, onsets - onsets[0] + LEAD, atol=1e-9)
    np.testing.assert_allclose(clicks, words * 16000 + 1000)


def test_the_band_is_kept_and_the_rest_removed(project, study):
    time = np.arange(6000) / 200
    wanted = np.sin(2 * np.pi * 7 * time)
    data = wanted + 1e3 + np.sin(2 * np.pi * 0.05 * time) + np.sin(2 * np.pi * 45 * time)
    write_run(study, data[None], 200, [event(5.013, 15, "a.wav")])
    result = stored(project)[1][:, 0]
    expected = np.sin(2 * np.pi * 7 * (5.013 - LEAD + np.arange(len(result)) / 50))
    np.testing.assert_allclose(result, expected, atol=0.03)


@pytest.mark.parametrize("where", ["file", "table"])
@pytest.mark.parametrize("artefact", [1e6, np.nan])
def test_nothing_under_a_bad_annotation_leaks(project, study, where, artefact):
    marks = mne.Annotations(10, 2, "BAD_cough") if where == "file" else None
    events = STORY + [event(10, 2, "n/a", trial_type="bad_cough")] * (where == "table")
    data, results = noise(), []
    for _ in range(2):
        write_run(study, data, 200, events, annotations=marks, crop=777)
        results.append(stored(project))
        data[:, 2000:2400] = artefact
    np.testing.assert_array_equal(results[0][1], results[1][1])
    invalid = np.flatnonzero(~results[1][0].segments[0].valid)
    np.testing.assert_array_equal(invalid, np.arange(7 * 50, 9 * 50))


def test_a_stimulus_may_be_called_bad(project, study):
    project.set(NO_AUDIO | {"study.stimulus_column": "trial_type"})
    events = [event(5, 8, "n/a", trial_type="bad"), event(14, 8, "n/a", trial_type="edge")]
    write_run(study, noise(), 200, events, annotations=mne.Annotations([5, 14], 8, ["bad", "edge"]))
    assert stored(project)[0].segments[0].valid.all()


def test_a_channel_that_is_bad_in_one_run_is_left_out_of_all(project, study):
    data = noise()
    write_run(study, data, 200, STORY)
    data[1] = np.nan
    write_run(study, data, 200, STORY, run=2, bads=["Cz"])
    listener, _ = stored(project)
    assert (listener.name, listener.bad) == ("01", ["Cz"])
    assert listener.sensors.names == ["Fz", "Pz", "Oz"]


def test_the_study_is_never_written_to(project, study):
    write_run(study, noise(), 200, STORY)
    (study / "sub-01/eeg/sub-01_task-listen_run-01_eeg.json").write_text("{}")

    def times():
        return {path: path.stat().st_mtime_ns for path in [study, *study.rglob("*")]}

    before = times()
    project.heschl("data")
    assert times() == before


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([event(5, 15, "A.WAW")], "line 2: the audio file"),
        ([event(16, 15, "a.wav")], "plays from 16 to 31 s, beyond the recording (0 to 30 s)"),
        ([event(-1, 15, "a.wav")], "beyond the recording"),
        ([event("n/a", 15, "a.wav")], "line 2: onset is 'n/a'"),
        ([*STORY, event(6, 0.3, "a.wav")], "still playing"),
        ([event(5, 15, "../../params.yaml")], "is outside"),
        ([{"onset": 5, "duration": 15, "stimfile": "a.wav"}], "Did you mean 'stimfile'?"),
    ],
)
def test_bad_events_are_refused(project, study, refusal, events, message):
    write_run(study, noise(), 200, events)
    assert message in refusal("data")
    assert not paths.RESPONSES.exists()


def test_nan_is_refused_and_earlier_outputs_survive(project, study, refusal):
    data = noise()
    write_run(study, data, 200, STORY)
    project.heschl("data")
    before = paths.RESPONSES.read_bytes()
    data[2, 1500] = np.nan
    write_run(study, data, 200, STORY)
    assert "run-01_eeg.fif: channel Pz is NaN or infinite at 7.5 s" in refusal("data")
    assert paths.RESPONSES.read_bytes() == before
    outputs = {paths.ANNOTATIONS, paths.PROVENANCE, paths.RESPONSES, paths.SOUNDTRACKS}
    assert set(paths.CACHE.iterdir()) == outputs


def test_a_run_without_events_is_not_dropped_in_silence(project, study, refusal):
    write_run(study, noise(), 200, STORY)
    write_run(study, noise(), 200, STORY, run=2)
    (study / "sub-01/eeg/sub-01_task-listen_run-02_events.tsv").unlink()
    assert "run-02_eeg.fif has no events" in refusal("data")


def test_audio_outside_the_allowed_rates_is_refused(project, study, refusal):
    soundfile.write(study / "stimuli/a.wav", np.ones(60000), 4000)
    write_run(study, noise(), 200, STORY)
    assert "a.wav has a rate of 4000 Hz" in refusal("data")


def test_a_stimulus_marked_bad_is_heard_but_not_scored(project, study):
    events = [*STORY, event(21, 15, "b.wav", trial_type="BAD_trial")]
    write_run(study, noise(40), 200, events)
    valid = stored(project)[0].segments[0].valid
    np.testing.assert_array_equal(np.flatnonzero(~valid), np.arange(18 * 50, 33 * 50))
    with open_soundtracks(paths.SOUNDTRACKS) as result:
        assert [clip.label for clip in result.tracks[0].clips] == ["a.wav", "b.wav"]


def test_another_runs_events_are_never_borrowed(project, study, refusal):
    path = write_run(study, noise(), 200, STORY)
    shutil.copy(path, path.with_name("sub-01_task-listen_eeg.fif"))
    assert "belongs to another recording" in refusal("data")


def test_events_read_the_same_however_they_were_saved(project, study):
    write_run(study, noise(), 200, STORY)
    clean = stored(project)[1]
    table = study / "sub-01/eeg/sub-01_task-listen_run-01_events.tsv"
    table.write_text('Run one\n \nOnset;Duration;Stim_File\n"5";15;a.wav\n;;\n')
    np.testing.assert_array_equal(stored(project)[1], clean)


def test_a_task_without_events_is_left_out(project, study):
    path = write_run(study, noise(), 200, STORY)
    shutil.copy(path, path.with_name("sub-01_task-rest_eeg.fif"))
    assert [segment.run for segment in stored(project)[0].segments] == [path.name]


@pytest.mark.parametrize("command", ["check", "data"])
@pytest.mark.parametrize("band", [(70, 150), (30, None)])
def test_carrier_band_is_refused_without_the_setting(project, study, refusal, command, band):
    write_run(study, noise(rate=500), 500, STORY)
    project.set({"study.rate": 400, "study.highpass": band[0], "study.lowpass": band[1]})
    message = " ".join(refusal(command).split())
    assert "waveform, and not its amplitude" in message
    assert "study.carrier" in message
    project.set({"study.carrier": True})
    assert stored(project)[0].segments[0].valid.all()


def test_recording_that_is_already_a_carrier_gets_a_warning(project, study, capsys):
    path = write_run(study, noise(rate=500), 500, STORY)
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw.filter(70, 150, verbose="error").save(path, overwrite=True, verbose="error")
    project.heschl("data")
    assert "has a high-pass of 70 Hz" in capsys.readouterr().out
