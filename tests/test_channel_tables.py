"""channels.tsv, its inheritance, and a derivative's original, compared with the recording."""

import json
from pathlib import Path

import mne
import numpy as np
import pytest

from heschl.core.errors import InputError
from heschl.core.files import write_table
from heschl.study.files import find_runs
from heschl.study.recordings import Recording, open_raw
from heschl.study.sensors import choose_channels, validate_compensation
from heschl.study.settings import StudySettings

NAMES = ["Fz", "Cz", "Pz", "Erg1"]
STEM = "sub-01/eeg/sub-01_task-a_run-01"
DERIVATIVES = "derivatives/clean/sub-{listener}/eeg/*_proc-clean_raw.fif"
DERIVATIVE = "derivatives/clean/sub-01/eeg/sub-01_task-a_run-01_proc-clean_raw.fif"


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_recording(name=f"{STEM}_eeg.fif", names=NAMES, types="eeg", bads=(), edit=None):
    path = Path("study", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = np.random.default_rng(0).normal(0, 1e-5, (len(names), 1000))
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(data, mne.create_info(list(names), 100, types))
        raw.info["bads"] = list(bads)
        if edit:
            edit(raw)
        if path.suffix == ".fif":
            raw.save(path, overwrite=True)
        else:
            raw.export(path, overwrite=True)
    return path


def write_channels(*lines, name=f"{STEM}_channels.tsv"):
    """Each line holds a name, a type and optionally a status and a unit."""
    columns = ["name", "type", "status", "units"]
    rows = [dict(zip(columns, line.split(), strict=False)) for line in lines]
    write_table(Path("study", name), rows, columns)


def read_recordings(**settings):
    study = StudySettings(root="study", **settings)
    return [Recording.of(file, open_raw(file), 0, {}) for file in find_runs(study)], study


def read_channels(**settings):
    """Return the channels in use, and all warnings as one text."""
    recordings, study = read_recordings(**settings)
    warnings = "\n".join(message for recording in recordings for message in recording.warnings)
    return choose_channels(recordings, study)[0], warnings


@pytest.mark.parametrize("extension", ["fif", "edf", "vhdr"])
def test_rows_match_in_any_case_and_order(extension):
    write_recording(f"{STEM}_eeg.{extension}")
    write_channels("ERG1 audio", "PZ EEG good", "cz eeg BAD", "FZ EEG n/a", "STATUS TRIG")
    channels, warnings = read_channels()
    assert channels == ["Fz", "Pz"]
    assert warnings == "channels.tsv lists STATUS, which the recording lacks."


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Cz. EEG bad", "Erg1 EEG"], "line 4: .* no channel 'Cz.'.* no row for Cz"),
        (["Cz EEG", "Erg-1 AUDIO"], "no channel 'Erg-1'"),
        (["Cz EEG"], "no row for Erg1"),
        (["Cz EEG noisy", "Erg1 EEG"], "line 4: status is 'noisy'"),
        (["Cz EEG good", "Erg1 EEG", "CZ EEG bad"], "line 6 gives channel Cz another"),
        (["Cz MEGMAG", "Erg1 EEG"], "Cz has the type MEGMAG, but eeg"),
    ],
)
def test_ambiguous_table_is_refused(lines, expected):
    write_recording()
    write_channels("Fz EEG", "Pz EEG", *lines)
    with pytest.raises(InputError, match=expected):
        read_channels()


def test_header_marks_survive_a_table_that_contradicts_them():
    write_recording(types=["eeg", "eeg", "eeg", "misc"], bads=["Cz"])
    write_channels("Fz EEG good T", "Cz EEG good", "Pz EEG good µV", "Erg1 EEG good")
    channels, warnings = read_channels()
    assert channels == ["Fz", "Pz"]
    assert "Cz: bad in the header" in warnings
    assert "Erg1 (misc): auxiliary in the header" in warnings
    assert "electrodes Fz (T) no voltage" in warnings


def test_channel_with_another_type_in_a_later_run_is_left_out():
    write_recording()
    write_recording("sub-01/eeg/sub-01_task-a_run-02_eeg.fif", types=["eeg"] * 3 + ["misc"])
    assert read_channels()[0] == ["Fz", "Cz", "Pz"]


def test_untyped_channels_are_recognised_by_name():
    write_recording(f"{STEM}_eeg.edf")
    write_channels(*(f"{name} n/a" for name in NAMES))
    channels, warnings = read_channels()
    assert channels == ["Fz", "Cz", "Pz"]
    assert "Left out Erg1: no type" in warnings


def test_untyped_intracranial_channels_are_refused():
    write_recording("sub-01/ieeg/sub-01_task-a_ieeg.edf", ["A1", "G1"])
    write_channels("A1 n/a", "G1 n/a", name="task-a_channels.tsv")
    with pytest.raises(InputError, match="gives no type for A1, G1"):
        read_channels()


@pytest.mark.parametrize(
    "name",
    [
        "channels.tsv",
        "task-a_channels.tsv",
        "sub-01/sub-01_channels.tsv",
        "sub-01/eeg/sub-01_task-A_run-1_Channels.TSV",
        f"{STEM}_channels.csv",
    ],
)
def test_table_is_inherited_or_spelled_otherwise(name):
    write_recording()
    write_channels("Fz EEG", "Cz EEG bad", "Pz EEG", "Erg1 MISC", name=name)
    assert read_channels()[0] == ["Fz", "Pz"]


@pytest.mark.parametrize("suffix", ["channels", "events"])
def test_inheritance_tie_is_refused_until_a_specific_table_exists(suffix):
    write_recording()
    (file,) = find_runs(StudySettings(root="study"))
    write_channels("Cz EEG bad", name=f"sub-01/eeg/sub-01_task-a_{suffix}.tsv")
    write_channels("Cz EEG good", name=f"sub-01/eeg/sub-01_run-01_{suffix}.tsv")
    with pytest.raises(InputError, match="both apply"):
        file.sidecar(suffix)
    write_channels("Cz EEG", name=f"{STEM}_{suffix}.tsv")
    assert file.sidecar(suffix) == Path("study", f"{STEM}_{suffix}.tsv")


@pytest.mark.parametrize("source", ["table", "header", "table_without_signals"])
def test_derivative_inherits_auxiliary_types(source):
    write_recording(DERIVATIVE, ["Fz", "Cz", "Pz", "ERG1"])
    if source == "header":
        write_recording(types=["eeg", "eeg", "eeg", "eog"], bads=["Cz"])
    else:
        write_channels("Fz EEG", "Cz EEG bad", "Pz EEG", "Erg1 AUDIO")
    if source == "table":
        write_recording(f"{STEM}_eeg.vhdr")
    channels, warnings = read_channels(recordings=DERIVATIVES)
    assert channels == ["Fz", "Cz", "Pz"]
    assert "Used Cz: good in the derivative" in warnings


def test_derivative_table_does_not_override_the_original_type():
    write_recording(types=["eeg", "eeg", "eeg", "misc"])
    write_recording(DERIVATIVE)
    lines = ["Fz EEG bad", "Cz EEG", "Pz EEG", "Erg1 EEG"]
    write_channels(*lines, name=f"derivatives/clean/{STEM}_channels.tsv")
    assert read_channels(recordings=DERIVATIVES)[0] == ["Cz", "Pz"]


def test_sampling_rate_is_compared_with_the_json_sidecar():
    write_recording()
    sidecar = Path("study/task-a_eeg.json")
    sidecar.write_text(json.dumps({"SamplingFrequency": 125, "RecordingDuration": 8}))
    with pytest.raises(InputError, match="SamplingFrequency is 125 Hz, and the header's 100 Hz"):
        read_channels()
    sidecar.write_text(json.dumps({"SamplingFrequency": 1000, "RecordingDuration": 10}))
    assert "The header's is used" in read_channels()[1]
    sidecar.write_text(json.dumps({"SamplingFrequency": 100.01, "RecordingDuration": 9.99}))
    assert read_channels() == (NAMES, "")


def test_two_intracranial_electrode_sets_are_not_pooled():
    for acquisition, names in (("clinical", ["G1", "G2"]), ("HDgrid", ["G1", "G2", "G3"])):
        write_recording(f"sub-01/ieeg/sub-01_task-a_acq-{acquisition}_ieeg.fif", names, "ecog")
    with pytest.raises(InputError, match=r"two sets of electrodes .* study\.exclude"):
        read_channels()
    assert read_channels(exclude=["acq-HDgrid"])[0] == ["G1", "G2"]


def test_reimplanted_electrodes_with_the_same_names_are_not_pooled():
    for session, x in (("1", -50), ("2", 50)):
        stem = f"sub-01/ses-{session}/ieeg/sub-01_ses-{session}"
        write_recording(f"{stem}_task-a_ieeg.fif", ["G1"], "ecog")
        for space, unit in (("ACPC", "mm"), ("Pixels", "pixels")):
            row = {"name": "G1", "x": x, "y": 10, "z": 10}
            write_table(Path("study", f"{stem}_space-{space}_electrodes.tsv"), [row])
            metadata = {"iEEGCoordinateSystem": space, "iEEGCoordinateUnits": unit}
            Path("study", f"{stem}_space-{space}_coordsystem.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="other positions for G1"):
        read_channels()
    (recording,), _ = read_recordings(exclude=["ses-2"])
    np.testing.assert_allclose(recording.intracranial_positions["G1"], [-0.05, 0.01, 0.01])


@pytest.mark.parametrize("pattern", [None, "sub-{listener}/meg/*.fif"])
def test_maxshield_is_refused_only_if_meg_is_used(pattern):
    def set_shielding(raw):
        with raw.info._unlock():
            raw.info["maxshield"] = True

    for index, edit in ((1, None), (2, set_shielding)):
        name = f"sub-01/meg/sub-01_task-a_run-{index}_meg.fif"
        write_recording(name, ["M1", "Cz"], ["mag", "eeg"], edit=edit)
    with pytest.raises(InputError, match=r"run-2_meg\.fif .*MaxShield"):
        read_channels(recordings=pattern)
    assert read_channels(recordings=pattern, channels="eeg")[0] == ["Cz"]


def test_mixed_compensation_grades_are_refused(public_data):
    raw = mne.io.read_raw(public_data / "meg-files/ctf/test_ctf_comp_raw.fif", verbose="error")
    for listener, index, grade in (("01", 1, 3), ("01", 2, 1), ("02", 1, 0)):
        path = Path(f"study/sub-{listener}/meg/sub-{listener}_task-a_run-{index}_meg.fif")
        path.parent.mkdir(parents=True, exist_ok=True)
        raw.copy().apply_gradient_compensation(grade, verbose="error").save(path, verbose="error")
    with pytest.raises(InputError, match=r"grade is 1 in .*run-2.* and 3 in "):
        read_channels(listeners=["01"])
    with pytest.raises(InputError, match=r"grade is 0 in .*sub-02.* and 3 in "):
        validate_compensation(*read_recordings(exclude=["run-2"]))
    validate_compensation(*read_recordings(exclude=["run-2", "sub-02"]))
