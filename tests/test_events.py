"""The ways in which studies say what was played when. The recordings are simulated."""

import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
import soundfile
from builders import NO_AUDIO, bumps, event, write_run, write_study
from praatio import textgrid
from scipy.signal import resample_poly

from heschl.core import paths
from heschl.core.files import write_table
from heschl.core.params import Params
from heschl.formats.features import open_features
from heschl.formats.fits import open_fits
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD, open_soundtracks
from heschl.study.plan import plan
from heschl.study.settings import StudySettings

RATE = 200


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=())
    return Path("study")


def noise(seconds=45):
    return 1e-6 * np.random.default_rng(1).normal(size=(4, seconds * RATE))


def planned(project, **settings):
    project.set({f"study.{key}": value for key, value in settings.items()})
    return plan(Params().section("study", StudySettings))


def heard(found, run=0):
    """Label, time in the run, duration and offset into the file, of each clip."""
    return [
        (clip.label, round(start + clip.onset, 4), round(clip.duration, 4), clip.skip)
        for start, track in found.runs[run].played
        for clip in track.clips
    ]


def marks(found, level):
    return [
        (mark.label, round(start + mark.onset, 4))
        for start, track in found.runs[0].played
        for mark in getattr(track, level)
    ]


def predictor(project, name):
    for stage in ("extract", "align"):
        project.heschl(stage, name)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_features(paths.features(name), study.digest) as features,
        open_features(paths.predictors(name), study.digest) as aligned,
    ):
        return features.sets[0].columns, features.values(name, 0), aligned.values(name, 0)


def test_any_column_filter_and_pattern(project, study):
    rows = [
        {"onset": 3, "type": "WAV_onset", "value": "10.0"},
        {"onset": 4, "type": "word", "value": 10},
        {"onset": 24, "type": "wav_onset", "value": 20},
    ]
    write_run(study, noise(), RATE, rows)
    for old, new in (("a", "01_1"), ("b", "01_2")):
        (study / f"stimuli/{old}.wav").rename(study / f"stimuli/Story{new}.WAV")
    settings = {"rows": {"Type": "wav_onset"}, "stimulus_column": "{run}_{value}"}
    found = planned(project, **settings, rename={r"0(\.0)?$": ""}, audio="stimuli/story{}.wav")
    assert heard(found) == [("01_1", 3, 15, 0), ("01_2", 24, 15, 0)]


def test_a_log_is_joined_by_order_and_checked_by_time(project, study, refusal):
    write_run(study, noise(60), RATE, [{"onset": t, "kind": "go"} for t in (3, 20, 41)])
    log = [{"ms": 1000 * t, "file": f} for t, f in ((100, "b.wav"), (117, "a.wav"), (138, "b.wav"))]
    write_table(study / "logs/01.csv", log)
    settings = {"table": "logs/{listener}.csv", "time_column": "ms", "time_unit": 0.001}
    found = planned(project, log=settings, stimulus_column="file")
    assert [clip[:2] for clip in heard(found)] == [("b.wav", 3), ("a.wav", 20), ("b.wav", 41)]
    # One row lost and another gained: the counts agree, and only the times show it.
    write_table(study / "logs/01.csv", [log[0], log[2], {"ms": 160_000, "file": "a.wav"}])
    assert "01.csv, line 3 comes 38.000 s after" in refusal("data")


def test_runs_that_start_with_their_audio(project, study):
    write_run(study, noise(16), RATE, [{"onset": 1, "duration": 2, "trial_type": "BAD_move"}])
    shutil.copy(study / "stimuli/a.wav", study / "stimuli/part01.wav")
    found = planned(project, events="none", stimulus_column="part{run}.wav", delay=0.01)
    assert heard(found) == [("part01.wav", 0.01, 15, 0)]
    assert found.runs[0].bad == [(1, 3)]


def test_onsets_in_a_table_for_the_whole_study(project, study):
    for listener in ("01", "02"):
        write_run(study, noise(), RATE, [{"onset": 6, "word": "hello"}], listener)
    rows = [
        {"Subject": s, "run": 1, "start": t, "stim_file": "a.wav"}
        for s, t in ((1, 5), ("sub-02", 4))
    ]
    write_table(study / "onsets.csv", rows)
    found = planned(project, events="onsets.csv", onset_column="start")
    assert [heard(found, run)[0][1] for run in (0, 1)] == [5, 4]
    assert marks(found, "words") == [("hello", 6)]


def test_offsets_and_playback_cut_short(project, study):
    rows = [
        event(2, 6, "a.wav", at=4),
        event(9, "n/a", "a.wav", at=10),
        event(15, 4, "b.wav", at=0),
    ]
    write_run(study, noise(), RATE, rows)
    project.set({"arrays": {"own": NO_AUDIO["arrays"]["baseline"]}})
    found = planned(project, offset_column="at")
    assert heard(found) == [("a.wav", 2, 6, 4), ("a.wav", 9, 5, 10), ("b.wav", 15, 4, 0)]
    project.heschl("data")

    def pieces(a, b, rate):
        line = np.zeros(round(20.5 * rate))
        for onset, piece in (
            (2, a[4 * rate : 10 * rate]),
            (9, a[10 * rate :]),
            (15, b[: 4 * rate]),
        ):
            line[onset * rate :][: len(piece)] = piece
        return line

    with open_soundtracks(paths.SOUNDTRACKS) as result:
        audio = result.render(result.tracks[0], 8000)
    expected = pieces(*(soundfile.read(study / f"stimuli/{n}.wav")[0] for n in "ab"), 8000)
    np.testing.assert_allclose(audio / audio.max(), expected / expected.max(), atol=1e-6)
    expected = pieces(np.load("arrays/a.npy"), np.load("arrays/b.npy"), 200)
    np.testing.assert_allclose(predictor(project, "own")[1][:, 0], expected, atol=1e-6)


def test_a_short_duration_is_not_guessed_at(project, study, refusal):
    write_run(study, noise(), RATE, [event(2, 11, "a.wav")])
    assert "duration is 11 s, but 'a.wav' lasts 15 s" in refusal("data")
    assert heard(planned(project, playback="whole"))[0][2] == 15
    assert heard(planned(project, playback="duration"))[0][2] == 11
    write_run(study, noise(), RATE, [event(2, 11, "a.wav"), event(20, 15, "b.wav")])
    assert heard(planned(project, playback="auto"))[0][2] == 11


def test_pieces_that_play_until_the_next(project, study):
    rows = [event(t, 0.3, "a.wav", at=at) for t, at in ((2, 0), (8, 6), (15, 12))]
    write_run(study, noise(), RATE, rows)
    found = planned(project, offset_column="at", playback="to_next")
    assert [clip[2] for clip in heard(found)] == [6, 6, 0.3]


def test_a_stimulus_that_was_partly_recorded(project, study, refusal):
    write_run(study, noise(20), RATE, [event(-3, 15, "a.wav"), event(30, 15, "b.wav")])
    assert "study.partial" in refusal("data")
    assert heard(planned(project, partial=True)) == [("a.wav", -3, 15, 0)]


def write_late_run(study, delay, drift, channel="waveform", rate=1017.25):
    """A 90 s story on a clock that gains `drift`, with the sound in a channel of its own."""
    rng = np.random.default_rng(2)
    centres = np.sort(rng.uniform(0.1, 89.9, 300))
    envelope = bumps(np.arange(90 * 200) / 200, centres, 0.02)
    loudness = np.interp(np.arange(90 * 8000) / 8000, np.arange(len(envelope)) / 200, envelope)
    audio = 0.05 * loudness * rng.normal(size=len(loudness))
    soundfile.write(study / "stimuli/long.wav", audio, 8000, "FLOAT")
    np.save("arrays/long.npy", envelope)
    clock = (np.arange(round(100 * rate)) / rate - 5) / (1 + drift * 1e-6) - delay

    def sampled(signal, own_rate, late=0.0):
        return np.interp(clock - late, np.arange(len(signal)) / own_rate, signal, 0, 0)

    line = {
        "waveform": sampled(resample_poly(resample_poly(audio, 1, 12), 12, 1), 8000),
        "aliased": sampled(audio, 8000),
        "envelope": sampled(envelope, 200),
        "unplugged": 0 * clock,
    }[channel]
    brain = sampled(envelope, 200, 0.1) + rng.normal(0, 0.5, (2, len(clock)))
    data = np.vstack([1e-6 * brain, line + rng.normal(3, 1e-3, len(clock))])
    path = write_run(study, data, rate, [event(5, 0, "long.wav")])
    table = path.with_name(path.name.replace("eeg.fif", "channels.tsv"))
    table.write_text(table.read_text().replace("Pz\tEEG", "Pz\tAUDIO"))


@pytest.mark.parametrize("channel", ["waveform", "aliased", "envelope"])
def test_delay_and_drift_are_measured_in_the_audio_channel(project, study, refusal, channel):
    write_late_run(study, 0.031, 800, channel)
    message = refusal("check")
    delay, drift = (
        float(message.split(f"study.{k} to ")[1].split()[0].strip(",")) for k in ("delay", "drift")
    )
    assert delay == pytest.approx(0.031, abs=0.003)
    assert drift == pytest.approx(800, abs=60)
    assert "from where the events put it" in refusal("data")
    assert abs(planned(project, delay=delay, drift=drift).runs[0].timing.worst) < 0.005


def test_an_audio_channel_without_the_sound_is_refused(project, study, refusal):
    write_late_run(study, 0, 0, "unplugged")
    assert "does not resemble its stimuli" in refusal("check")


def test_delay_and_drift_are_taken_out_of_the_response(project, study):
    write_late_run(study, 0.04, 1500)
    project.set(NO_AUDIO | {"study.audio": "stimuli/{}", "study.rate": 100})
    project.set({"study.delay": {"01": 0.04}, "study.drift": 1500})
    project.fit()
    with open_fits(paths.fits("baseline")) as fits:
        assert fits.channels == {"01": ["Fz", "Cz"]}
        assert fits.lags[fits.trf("baseline", "01")[:, 0, 0].argmax()] == pytest.approx(0.1)
        assert fits.fit("baseline", "01").rho.min() > 0.9


def test_two_events_3_ms_apart_both_survive(project, study):
    words = [{"onset": t, "word": "a"} for t in (8, 12, 12.003)]
    write_run(study, noise(), RATE, [event(5, 15, "a.wav", word="n/a"), *words])
    project.set({"annotations": {"said": {"level": "words"}}})
    project.heschl("data")
    line = predictor(project, "said")[2][:, 0]
    one, two = (np.sum(line[(t - 4) * 50 :][:100] - line[0]) for t in (8, 12))
    assert two == pytest.approx(2 * one, rel=1e-3)


def test_an_impulse_at_the_end_of_a_run_does_not_reach_the_next(project, study):
    results, first = [], noise(15)
    write_run(study, noise(15)[::-1], RATE, [event(0, 15, "b.wav")], run=2)
    for _ in range(2):
        write_run(study, first, RATE, [event(0, 15, "a.wav")])
        project.heschl("data")
        with open_responses(paths.RESPONSES) as responses:
            results.append([responses.data("01", segment) for segment in (0, 1)])
        first[:, -1] = 1
    assert not np.array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0][1], results[1][1])


def test_an_artefact_under_a_bad_annotation_changes_no_score(project):
    write_study(project.folder, listeners=["01"])
    project.set(NO_AUDIO)
    path, scores = next(Path("study").rglob("*.fif")), []
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw.set_annotations(mne.Annotations(10, 1, "BAD_jump"))
    for _ in range(2):
        raw.save(path, overwrite=True, verbose="error")
        project.fit()
        with open_fits(paths.fits("baseline")) as fits:
            scores.append(fits.fit("baseline", "01").rho)
        raw[:, 2500:2750] = 1e3
    np.testing.assert_array_equal(*scores)


def write_grid(path):
    grid = textgrid.Textgrid()
    grid.addTier(
        textgrid.IntervalTier("words", [(1, 1.4, "Me"), (1.4, 2, "sp"), (9, 9.5, "null")], 0, 15)
    )
    grid.addTier(
        textgrid.IntervalTier("phones", [(1, 1.1, "M"), (1.1, 1.4, "IY1"), (9, 9.1, "N")], 0, 15)
    )
    grid.save(str(path), "long_textgrid", True)


def test_transcripts_give_onsets_features_and_values(project, study):
    write_run(study, noise(), RATE, [event(5, 15, "a.wav")])
    write_grid(study / "stimuli/a.TextGrid")
    write_table(study / "words.csv", [{"word": "me", "Freq": 7}, {"word": "NULL", "Freq": 2.5}])
    found = planned(project, transcripts="stimuli/{}.TextGrid", word_table="words.csv")
    assert marks(found, "words") == [("Me", 6), ("null", 14)]
    lexical, phonetic = (
        {"level": "words", "columns": ["freq"]},
        {"level": "phones", "features": True},
    )
    project.set({"annotations": {"lexical": lexical, "phonetic": phonetic}})
    project.heschl("data")

    def impulses(name, column):
        columns, values, _ = predictor(project, name)
        line = values[:, columns.index(column)]
        return {round(i / 1000 - LEAD, 3): line[i] for i in np.flatnonzero(line)}

    assert impulses("lexical", "freq") == {1: 7, 9: 2.5}
    assert impulses("phonetic", "phone_onset") == {1: 1, 1.1: 1, 9: 1}
    assert impulses("phonetic", "nasal") == {1: 1, 9: 1}
    assert impulses("baseline", "word_onset") == {1: 1, 9: 1}


def test_words_that_were_cut_off_are_not_heard(project, study):
    write_run(study, noise(), RATE, [event(5, 12, "a.wav", at=3)])
    write_table(study / "stimuli/a.tsv", [{"onset": t, "word": w} for t, w in ((1, "x"), (4, "y"))])
    assert marks(planned(project, transcripts="stimuli/{}.tsv", offset_column="at"), "words") == [
        ("y", 6)
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([("n/a", 1), ("n/a", 1)], "no 'surprisal' for the words 'one'"),
        ([("1,5", 1), ("1,5", 1)], "is not a number"),
        ([(1, 2), (1, 3)], "differs between two hearings"),
    ],
)
def test_unusable_values_are_refused(project, study, refusal, values, message):
    for listener, (one, two) in zip(("01", "02"), values, strict=True):
        words = [
            {"onset": 6, "word": "one", "surprisal": one},
            {"onset": 7, "word": "two", "surprisal": two},
        ]
        write_run(
            study, noise(), RATE, [event(5, 15, "a.wav", word="", surprisal=""), *words], listener
        )
    project.set({"annotations": {"said": {"level": "words", "columns": ["Surprisal"]}}})
    assert message in refusal("check")


def test_check_lists_every_problem_and_draws_the_rest(project, study, refusal):
    write_run(study, noise(), RATE, [event(5, 15, "a.wav")])
    write_run(study, noise(), RATE, [event(5, 15, "c.wav"), event("soon", 15, "b.wav")], "02")
    write_run(study, noise(), RATE, [event(40, 15, "a.wav")], "03")
    project.set({"regions": {"front": ["Fzz"]}})
    message = refusal("check")
    assert "There are 4 problems" in message
    assert all(part in message for part in ("c.wav", "'soon'", "beyond the recording", "'Fzz'"))
    assert Path("data/check/timeline-1.png").exists()


def test_check_shows_the_folds_that_the_fits_use(project, capsys, monkeypatch):
    write_study(project.folder)
    project.set(NO_AUDIO | {"trf.folds": 2})
    with monkeypatch.context() as patch:
        patch.setattr(mne.io.BaseRaw, "get_data", None)  # no signal is read
        project.heschl("check")
    shown = " ".join(capsys.readouterr().out.split())
    project.fit()
    with open_fits(paths.fits("baseline")) as fits:
        sizes = np.bincount(np.concatenate([fits.folds("02", i) for i in (0, 1)]) + 1)[1:] / 3000
    assert f"02 1 {sizes.sum():.1f} 10 eeg 2 0 {sizes[0]:.1f} {sizes[1]:.1f}" in shown


def test_the_audio_channel_is_never_a_brain_channel(project, study):
    write_late_run(study, 0, 0)
    table = next(study.rglob("*channels.tsv"))
    table.write_text(table.read_text().replace("AUDIO", "EEG"))
    assert planned(project, audio_channel="Pz").listeners[0].channels == ["Fz", "Cz"]


def test_one_transcript_without_phones_is_refused(project, study, refusal):
    write_run(study, noise(), RATE, [event(5, 15, "a.wav"), event(21, 15, "b.wav")])
    write_grid(first := study / "stimuli/a.TextGrid")
    (study / "stimuli/b.TextGrid").write_text(first.read_text().replace('"phones"', '"segments"'))
    project.set({"study.transcripts": "stimuli/{}.TextGrid"})
    assert "'b.wav' has words, but that of 'a.wav' has words and phones" in refusal("data")


def test_a_preset_gives_way_to_what_the_user_wrote(project):
    project.set({"study.preset": "ds004408", "study.reference": None})
    study = Params().section("study", StudySettings)
    assert (study.reference, study.audio) == (None, "stimuli/{}.wav")


def test_a_word_table_may_spell_accents_and_apostrophes_otherwise(project, study):
    write_run(study, noise(), RATE, [event(5, 15, "a.wav", word="L\u2019e\u0301te\u0301")])
    write_table(study / "words.csv", [{"word": "l'été", "freq": 7}])
    (values,) = planned(project, word_table="words.csv").tracks.values()
    assert values["words"]["freq"].tolist() == [7]


def test_a_bad_annotation_counts_where_annotations_also_name_the_stimuli(project, study):
    notes = mne.Annotations([5, 8], [0, 2], ["a.wav", "bad blink"])
    write_run(study, noise(), RATE, [{"onset": 0}], annotations=notes)
    settings = {"stimulus_column": "trial_type", "rows": {"trial_type": "a.wav"}}
    assert set(planned(project, events="annotations", **settings).runs[0].bad) == {(8, 10)}
