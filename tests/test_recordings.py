"""The ways in which studies store their recordings. The signals are simulated."""

import shutil
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pytest
from builders import NO_AUDIO, event, write_run, write_study

from heschl.core import paths
from heschl.core.files import write_table
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import LEAD

STORY = [event(5, 15, "a.wav")]


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=())
    return Path("study")


def tone(types=("eeg", "eeg"), rate=200.0, seconds=30, first=0, names=None):
    """Channel i is (i + 1) microvolts of a 7 Hz sine that starts with the story, at 5 s."""
    sine = np.sin(2 * np.pi * 7 * (np.arange(round(seconds * rate)) / rate - 5))
    info = mne.create_info(names or [f"C{i}" for i in range(len(types))], rate, list(types))
    data = 1e-6 * np.outer(1 + np.arange(len(types)), sine)
    return mne.io.RawArray(data, info, first_samp=first, verbose="error")


def save(raw, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    raw.save(path, overwrite=True, verbose="error")


def write_bids(raw, root, events=STORY, form="FIF", listener="01", **entities):
    path = mne_bids.BIDSPath(listener, root=root, **{"task": "listen"} | entities)
    path = mne_bids.write_raw_bids(raw, path, format=form, allow_preload=True, verbose="error")
    write_table(path.copy().update(suffix="events", extension=".tsv").fpath, events)
    return path.fpath


def amplitudes(project, **settings):
    """Each listener's channels with the amplitude of the sine in them, which must be in phase."""
    project.set({f"study.{key}": value for key, value in settings.items()})
    project.heschl("data")
    result = {}
    with open_responses(paths.RESPONSES) as responses:
        for listener in responses.listeners:
            data = 1e6 * responses.data(listener.name, 0)[200:-200]
            sine = np.sin(2 * np.pi * 7 * ((200 + np.arange(len(data))) / 50 - LEAD))
            sizes = sine @ data / (sine @ sine)
            np.testing.assert_allclose(data, np.outer(sine, sizes), atol=0.02)
            result[listener.name] = dict(zip(listener.points.values(), sizes.round(1), strict=True))
    return result


@pytest.mark.parametrize("rate", [600.615, 1017.25])
def test_no_drift_builds_up_over_a_long_run(project, study, rate):
    project.set(NO_AUDIO)
    write_bids(tone(["mag"], rate, 1210, first=4321), study, [event(5, 1200, "story")])
    assert amplitudes(project) == {"01": {"C0": 1}}


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ("auto", {"C0": 1, "C1": 2}),
        (["meg", "eeg"], {"C0": 1, "C1": 2, "C3": 4}),
        ("eeg", {"C3": 4}),
    ],
)
def test_reference_and_trigger_channels_are_left_out(project, study, channels, expected):
    write_bids(tone(["mag", "grad", "ref_meg", "eeg", "stim", "eog"]), study, datatype="meg")
    assert amplitudes(project, channels=channels) == {"01": expected}


@pytest.mark.parametrize("form", ["BrainVision", "EDF"])
def test_intracranial_electrodes_belong_to_their_listener(project, study, form):
    for listener in ("01", "02"):
        write_bids(tone(["ecog", "seeg", "ecg"]), study, form=form, listener=listener)
    assert amplitudes(project)["02"] == {"sub-02/C0": 1, "sub-02/C1": 2}
    project.set(NO_AUDIO | {"regions": {"grid": ["sub-01/C0", "C1"]}})
    assert "baseline" in project.scores()
    assert Path("metrics/regions.csv").read_text().count("grid") == 2


def test_visits_tasks_missing_runs_and_other_spellings(project, study):
    for session, task in (("1", "a"), ("1", "b"), ("2", "a")):
        write_bids(tone(names=["Fz", "Cz"]), study, form="BrainVision", session=session, task=task)
    write_bids(tone(names=["CZ", "FZ"]), study, form="EDF", listener="02", session="2", task="b")
    assert amplitudes(project) == {"01": {"Fz": 1, "Cz": 2}, "02": {"Cz": 1, "Fz": 2}}
    with open_responses(paths.RESPONSES) as responses:
        assert [len(listener.segments) for listener in responses.listeners] == [3, 1]
    assert list(amplitudes(project, task="a", exclude=["ses-2"])) == ["01"]


def test_projectors_and_a_new_reference(project, study):
    raw = tone(["eeg"] * 3)
    write_bids(raw, study, form="BrainVision")
    assert amplitudes(project, reference="average")["01"] == {"C0": -1, "C1": 0, "C2": 1}
    assert amplitudes(project, reference=["c0"])["01"] == {"C0": 0, "C1": 1, "C2": 2}
    save(raw.set_eeg_reference(projection=True, verbose="error"), study / "01_raw.fif")
    write_table(study / "01_events.tsv", STORY)
    plain = {"recordings": "{listener}_raw.fif", "reference": None}
    assert amplitudes(project, **plain)["01"] == {"C0": -1, "C1": 0, "C2": 1}
    assert amplitudes(project, projectors=False)["01"] == {"C0": 1, "C1": 2, "C2": 3}


@pytest.mark.parametrize("events", ["annotations", "samples"])
def test_plain_cropped_fif_files(project, study, events):
    raw = tone(first=1000).set_annotations(mne.Annotations([5], [0], ["a"]))
    save(raw.crop(1.23), study / "é g/S01/S01_story-raw.fif")
    write_table(study / "S01.csv", [{"sample": 2000, "trial_type": "a"}])
    settings = {"events": "{listener}.csv", "onset_column": "sample", "onset_unit": "samples"}
    found = amplitudes(
        project,
        recordings="é g/{listener}/{listener}_*-raw.fif",
        stimulus_column="trial_type",
        audio="stimuli/{}.wav",
        **settings if events == "samples" else {"events": events},
    )
    assert found == {"S01": {"C0": 1, "C1": 2}}


def test_a_derivative_takes_the_events_of_its_original(project, study, refusal):
    raw = tone(["mag", "mag"], first=333)
    write_bids(raw, study, run="1")
    clean = raw.copy().crop(2.31).resample(100).apply_function(lambda x: 2 * x)
    name = (
        "derivatives/clean/sub-{listener}/meg/sub-{listener}_task-listen_run-1_proc-clean_raw.fif"
    )
    save(clean, study / name.format(listener="01"))
    assert amplitudes(project, recordings=name) == {"01": {"C0": 2, "C1": 4}}
    forgetful = mne.io.RawArray(clean.get_data(), clean.info, verbose="error")
    save(forgetful, study / name.format(listener="01"))
    assert "may not fit it" in refusal("data")


def test_one_run_in_two_versions_is_refused(project, study, refusal):
    path = write_bids(tone(["mag"]), study)
    shutil.copy(path, path.with_name(path.name.replace("_meg", "_proc-sss_meg")))
    assert "one run twice" in refusal("data")
    assert amplitudes(project, exclude=["proc-sss"]) == {"01": {"C0": 1}}


@pytest.mark.parametrize("missing", ["eeg.fif", "channels.tsv", "events.tsv"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_partly_fetched_dataset(project, study, refusal, missing, linked):
    for listener, run in (("01", 1), ("02", 1), ("02", 2)):
        write_run(study, tone().get_data(), 200, STORY, listener, run)
    absent = study / f"sub-02/eeg/sub-02_task-listen_run-02_{missing}"
    absent.unlink()
    absent.symlink_to("../../.git/annex/objects/absent")
    if linked:
        shutil.move(study / "stimuli", "audio")
        view = {"root": "study", "add": {"stimuli": "audio"}}
        project.set({"linked": {"view": view}, "study.root": "data/linked/view"})
        project.heschl("link", "view")
    assert f"{absent.name} has no content" in refusal("data")
    assert list(amplitudes(project, listeners=["01"])) == ["01"]
    if not linked:
        assert "linked: {study: {root: study}}" in refusal("check")


def test_check_sees_what_was_fetched_since_the_last_link(project, study, refusal):
    path = write_run(study, tone().get_data(), 200, STORY)
    path.rename("content")
    path.symlink_to(Path("annex.fif").absolute())
    project.set({"linked": {"view": {"root": "study"}}, "study.root": "data/linked/view"})
    assert "has no content" in refusal("check")
    Path("content").rename("annex.fif")
    project.heschl("check")


def test_a_channels_table_types_a_file_outside_bids(project, study):
    save(tone(["eeg"] * 4, names=["G 1", "G 2", "Eye", "G 3"]), study / "01_raw.fif")
    write_table(study / "01_events.tsv", STORY)
    rows = [("G 1", "ECOG", "good"), ("g2", "ECOG", "bad"), ("Eye", "EOG", ""), ("G 3", "SEEG", "")]
    table = [{"name": name, "type": kind, "status": status} for name, kind, status in rows]
    write_table(study / "01_channels.tsv", table)
    found = amplitudes(project, recordings="{listener}_raw.fif")
    assert found == {"01": {"sub-01/G 1": 1, "sub-01/G 3": 4}}


def test_a_run_of_rest_without_events_is_left_out(project, study):
    write_bids(tone(), study, form="BrainVision")
    write_bids(tone(), study, form="BrainVision", task="rest")
    next(study.rglob("*rest_events.tsv")).unlink()
    assert amplitudes(project) == {"01": {"C0": 1, "C1": 2}}


def test_a_chosen_listener_without_the_chosen_task_is_refused(project, study, refusal):
    for listener, task in (("01", "a"), ("02", "b")):
        write_bids(tone(["mag"]), study, listener=listener, task=task)
    project.set({"study.listeners": ["01", "02"], "study.task": "a"})
    assert "study.listeners has 02, of whom" in refusal("data")
