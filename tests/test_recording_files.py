"""No listener or run is omitted silently, and damaged files and MNE's warnings are reported."""

import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mne
import numpy as np
import pytest
import scipy.io
from builders import write_study
from test_channel_tables import STEM, write_recording

from heschl.core.errors import InputError
from heschl.study.files import RunFile, find_runs
from heschl.study.omissions import describe_omissions
from heschl.study.recordings import get_diagnostics, open_raw
from heschl.study.settings import StudySettings

pytestmark = pytest.mark.usefixtures("project")


def create_files(*names):
    for name in names:
        path = Path("study", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("content")


def list_runs(**settings):
    return [run.path.name for run in find_runs(StudySettings(root="study", **settings))]


def read_warnings(path):
    return get_diagnostics(open_raw(RunFile(path, "01")).info).warnings


def test_listeners_with_different_datatypes_need_a_setting():
    create_files("sub-A/eeg/sub-A_task-a_eeg.edf", "sub-B/ieeg/sub-B_task-a_ieeg.edf")
    with pytest.raises(InputError, match="eeg for listener A and ieeg for listener B"):
        list_runs()
    with pytest.raises(InputError, match="Listener A has eeg recordings only"):
        list_runs(channels="ieeg")
    assert list_runs(listeners=["B"]) == ["sub-B_task-a_ieeg.edf"]


def test_sessions_with_different_datatypes_need_a_setting():
    meg_name, eeg_name = "sub-A_ses-1_task-a_meg.fif", "sub-A_ses-2_task-a_eeg.edf"
    create_files(f"sub-A/ses-1/meg/{meg_name}", f"sub-A/ses-2/eeg/{eeg_name}")
    with pytest.raises(InputError, match=f"{eeg_name} would be left out"):
        list_runs()
    assert list_runs(channels="meg") == [meg_name]
    study = StudySettings(root="study", channels="meg")
    assert describe_omissions(study, {"A"}) == [f"Left out by study.channels: {eeg_name}."]


@pytest.mark.parametrize(
    "name",
    [
        "sub-01/eeg/sub-01_task-a_run-02_events.tsv",
        "sub-01/eeg/sub-01_task-a_run-02_channels.tsv",
        "sub-01/eeg/sub-01_task-a_run-02_eeg.xdf",
        "sub-01/eeg/sub-01_task-a_run-02_eeg.eeg",
        "sub-01/eeg/sub-01_task-a_run-02_split-02_eeg.fif",
        "sub-02/eeg/sub-02_run-02_eeg.edf",
    ],
)
def test_file_without_a_recording_is_refused_unless_excluded(name):
    create_files(f"{STEM}_eeg.edf", name)
    with pytest.raises(InputError, match=f"{Path(name).name} belongs to no readable recording"):
        list_runs()
    assert len(list_runs(exclude=["run-02"])) == 1


def test_companion_files_and_other_letter_case_are_accepted():
    create_files(
        "sub-01/meg/sub-01_task-a_split-01_meg.fif",
        "sub-01/meg/sub-01_task-a_split-02_meg.fif",
        "sub-01/meg/sub-01_task-a_meg.json",
        "sub-01/meg/sub-01_task-a_desc-words_events.tsv",
        "sub-01/meg/sub-01_acq-crosstalk_meg.fif",
        "sub-01/meg/sub-01_acq-calibration_meg.dat",
        "sub-01/eeg/sub-01_task-a_eeg.edf",
        "Sub-02/MEG/sub-02_task-a_MEG.fif.gz",
        "sub-emptyroom/meg/sub-emptyroom_task-noise_meg.fif",
    )
    assert list_runs() == ["sub-01_task-a_split-01_meg.fif", "sub-02_task-a_MEG.fif.gz"]


def test_recording_in_another_listeners_directory_is_refused():
    create_files(f"{STEM}_eeg.edf", "sub-02/eeg/sub-01_task-a_run-02_eeg.edf")
    with pytest.raises(InputError, match="is named for listener 01"):
        list_runs()


def test_omissions_of_a_pattern_are_described():
    create_files("S1/a_raw.fif", "S1/a_events.tsv", "S1/b_events.tsv", "S2/a.fif", "stimuli/a.wav")
    study = StudySettings(root="study", recordings="{listener}/*_raw.fif")
    assert describe_omissions(study, {"S1"}) == [
        "Listeners without a run in use: S2.",
        "Events tables of no run in use: S1/b_events.tsv.",
    ]


@pytest.mark.parametrize(
    ("extension", "data_extension"), [(".fif", ".fif"), (".edf", ".edf"), (".vhdr", ".eeg")]
)
def test_truncated_file_is_refused(extension, data_extension):
    path = write_recording(f"{STEM}_eeg{extension}")
    assert read_warnings(path) == []
    data_path = path.with_suffix(data_extension)
    data_path.write_bytes(data_path.read_bytes()[:-3001])
    with pytest.raises(InputError, match="is truncated"):
        read_warnings(path)


@pytest.mark.parametrize("naming", ["bids", "neuromag"])
def test_split_file_is_read_whole(naming):
    raw = mne.io.RawArray(np.ones((10, 80_000)), mne.create_info(10, 100, "eeg"), verbose="error")
    Path("study/sub-01/eeg").mkdir(parents=True)
    raw.save(f"study/{STEM}_eeg.fif", split_size="2MB", split_naming=naming, verbose="error")
    (file,) = find_runs(StudySettings(root="study"))
    actual = open_raw(file)
    assert actual.n_times == raw.n_times
    assert get_diagnostics(actual.info).warnings == []
    actual.filenames[-1].unlink()
    with pytest.raises(InputError, match="cannot be read"):
        open_raw(file)


def test_truncated_eeglab_file_is_refused():
    header = {"nbchan": 2, "pnts": 100, "trials": 1, "srate": 100.0, "xmin": 0.0, "event": []}
    scipy.io.savemat("a.set", {"EEG": header | {"data": "a.fdt", "chanlocs": []}})
    np.ones(200, np.float32).tofile("a.fdt")
    assert open_raw(RunFile(Path("a.set"), "01")).n_times == 100
    np.ones(100, np.float32).tofile("a.fdt")
    with pytest.raises(InputError, match="is truncated"):
        read_warnings(Path("a.set"))


def test_truncated_kit_file_is_refused(public_data):
    path = Path(shutil.copyfile(public_data / "meg-files/kit/test.sqd", "a.sqd"))
    assert not open_raw(RunFile(path, "01")).preload
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="is truncated"):
        read_warnings(path)


def test_warnings_are_collected_for_each_file_at_any_log_level():
    paths = [write_recording(name) for name in ("stopped.edf", "interrupted.edf")]
    content = paths[1].read_bytes()
    paths[1].write_bytes(content[:236] + b"-1      " + content[244:])
    with mne.use_log_level("critical"), warnings.catch_warnings(action="ignore"):
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            messages = list(pool.map(read_warnings, paths * 8))
        assert warnings.filters == filters
    assert messages[::2] == [[]] * 8
    assert all(len(texts) == 1 and "Number of records" in texts[0] for texts in messages[1::2])


def test_check_prints_a_warning_once_and_writes_nothing(project, capsys):
    write_study(project.folder)
    for table in Path("study").rglob("*_channels.tsv"):
        table.write_text(table.read_text() + "Status\tTRIG\tV\tgood\n")
    Path("study/sub-03/anat").mkdir(parents=True)
    modification_times = {path: path.stat().st_mtime_ns for path in Path("study").rglob("*")}
    project.heschl("check")
    output = capsys.readouterr().out
    assert output.count("Warning") == 1
    assert "and 1 more: channels.tsv lists Status" in output
    assert "Listeners without a run in use: 03." in output
    assert {
        path: path.stat().st_mtime_ns for path in Path("study").rglob("*")
    } == modification_times
