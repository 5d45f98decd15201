"""Sensor geometry: coordinate files and markers are used, and implausible positions refused."""

import json
import shutil
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pytest
from builders import NO_AUDIO, event, write_study
from mne.transforms import Transform, apply_trans, invert_transform, rotation, translation

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.files import write_table
from heschl.formats.spaces import open_space
from heschl.simulate.head import sensor_array
from heschl.study.channel_names import get_positions
from heschl.study.coordinates import head_to_template
from heschl.study.files import RunFile
from heschl.study.geometry import HEAD_CENTRE, compute_cap_positions, validate_geometry
from heschl.study.recordings import get_diagnostics, open_raw

DIPOLE_POSITION = np.array([-0.05, -0.02, 0.01])  # on the template
MAX_ERROR_MM = 20  # the sources are 15 mm apart
RAS_TO_ALS = rotation(0, 0, -np.pi / 2)


@pytest.fixture
def source_project(project):
    write_study(project.folder, listeners=())
    project.set(NO_AUDIO | {"source_spaces": {"brain": {"spacing": 15}}})
    return project


def create_cap(montage_name="fsaverage_1020"):
    montage = mne.channels.make_standard_montage(montage_name)
    return mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)


def transform_cap(info, matrix):
    for channel in info["chs"]:
        channel["loc"][:3] = apply_trans(matrix, channel["loc"][:3])
    return info


def write_recording(info, datatype, run_index=1):
    stem = f"study/sub-01/{datatype}/sub-01_task-a_run-{run_index}"
    write_table(Path(f"{stem}_events.tsv"), [event(2, 15, "a.wav"), event(23, 15, "b.wav")])
    data = np.random.default_rng(0).normal(0, 1e-9, (info["nchan"], 4200))
    path = Path(f"{stem}_{datatype}.fif")
    mne.io.RawArray(data, info, verbose="error").save(path, verbose="error")
    return path


def write_electrodes(info, matrix, system, unit, landmarks=None):
    points = apply_trans(matrix, get_positions(info, info.ch_names))
    rows = [
        {"name": name.upper(), "x": x, "y": y, "z": z}
        for name, (x, y, z) in zip(info.ch_names, points, strict=True)
    ]
    write_table(Path("study/sub-01/eeg/sub-01_electrodes.tsv"), rows)
    metadata = {"EEGCoordinateSystem": system, "EEGCoordinateUnits": unit}
    if landmarks:
        metadata["AnatomicalLandmarkCoordinates"] = {
            name: apply_trans(matrix, point).tolist() for name, point in landmarks.items()
        }
    Path("study/sub-01/eeg/sub-01_coordsystem.json").write_text(json.dumps(metadata))


def scale(factor):
    return np.diag([factor, factor, factor, 1.0])


def measure_dipole_error(project, true_info):
    """Return the localisation error in mm of a dipole planted under the sensors of `true_info`."""
    position = apply_trans(invert_transform(head_to_template()), DIPOLE_POSITION)
    with mne.use_log_level("error"):
        dipole = mne.Dipole([0], [position], [1e-8], [(0, 0.6, 0.8)], [100])
        sphere = mne.make_sphere_model((0, 0, 0.04), 0.095)
        forward = mne.make_forward_dipole(dipole, sphere, true_info)[0]
    topography = dict(zip(forward.ch_names, forward["sol"]["data"][:, 0], strict=True))
    project.heschl("check")
    project.heschl("data")
    project.heschl("localise", "brain")
    with open_space(paths.space("brain")) as space:
        inverse, positions = space.inverse("01"), space.points.positions
    estimate = inverse.kernel @ [topography[name] for name in inverse.channels]
    peak_index = (inverse.morph @ np.linalg.norm(estimate, axis=1)).argmax()
    return 1000 * np.linalg.norm(positions[peak_index] - DIPOLE_POSITION)


@pytest.mark.parametrize(
    ("system", "unit", "matrix"),
    [
        ("CapTrak", "mm", scale(1000)),
        ("CTF", "cm", scale(100) @ RAS_TO_ALS),
        ("EEGLAB", "n/a", scale(1000) @ RAS_TO_ALS),
        ("fsaverage", "m", head_to_template()["trans"]),
        ("Other", "mm", scale(1000) @ translation(0.1, 0, -0.2) @ rotation(1, 2, 3)),
    ],
)
def test_electrodes_are_converted_to_the_head_frame(project, system, unit, matrix):
    cap = create_cap()
    path = write_recording(mne.create_info(cap.ch_names, 100, "eeg"), "eeg")
    landmarks = {"NAS": [0, 0.1, 0], "LPA": [-0.08, 0, 0], "RPA": [0.08, 0, 0]}
    write_electrodes(cap, matrix, system, unit, landmarks if system == "Other" else None)
    info = open_raw(RunFile(path, "01")).info
    expected = get_positions(cap, cap.ch_names)
    np.testing.assert_allclose(get_positions(info, cap.ch_names), expected, atol=1e-6)
    assert not get_diagnostics(info).position_errors


def test_dipole_is_located_from_a_unit_sphere_in_eeglab_axes(source_project):
    cap = create_cap("biosemi64")
    write_recording(mne.create_info(cap.ch_names, 100, "eeg"), "eeg")
    matrix = scale(1 / 0.095) @ RAS_TO_ALS @ translation(0, 0, -0.04)
    write_electrodes(cap, matrix, "EEGLAB", "mm")
    assert measure_dipole_error(source_project, cap) < MAX_ERROR_MM


@pytest.mark.parametrize(
    "name",
    [n for n in mne.channels.get_builtin_montages() if not n.startswith(("artinis", "standard"))],
)
def test_standard_montage_is_accepted_unchanged(name):
    info = create_cap(name)
    validate_geometry(info, info.ch_names, name)
    expected = get_positions(info, info.ch_names)
    np.testing.assert_array_equal(compute_cap_positions(info, info.ch_names), expected)


@pytest.mark.parametrize("montage_name", ["fsaverage_1020", "biosemi128", "GSN-HydroCel-128"])
@pytest.mark.parametrize(
    "matrix",
    [scale(1000), scale(0.1), RAS_TO_ALS, np.diag([-1, 1, 1, 1]), head_to_template()["trans"]],
    ids=["mm", "tenth", "als", "mirrored", "mri"],
)
def test_cap_in_another_frame_or_unit_is_refused(montage_name, matrix):
    info = transform_cap(create_cap(montage_name), matrix)
    with pytest.raises(InputError, match=r"another coordinate frame|unit is wrong"):
        validate_geometry(info, info.ch_names, "cap")


def test_unknown_coordinate_system_stops_only_source_space(source_project, refusal):
    cap = create_cap()
    write_recording(cap, "eeg")
    write_electrodes(cap, np.eye(4), "Other", "m")
    source_project.heschl("data")
    for command in (["check"], ["localise", "brain"]):
        assert "coordinate system 'Other'" in refusal(*command)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (translation(0, 0, 0.07), "its centre lies"),
        (translation(0, 4.5, 61), "sensors lie"),
        (rotation(0, 0, np.pi / 2), "rotated by 90 degrees"),
        (np.diag([-1, 1, 1, 1]), "mirrored"),
    ],
)
def test_implausible_head_position_is_refused(change, expected):
    info = sensor_array()
    validate_geometry(info, info.ch_names, "helmet")
    info["dev_head_t"] = Transform("meg", "head", change @ info["dev_head_t"]["trans"])
    with pytest.raises(InputError, match=expected):
        validate_geometry(info, info.ch_names, "helmet")


@pytest.mark.parametrize("transform", [None, Transform("meg", "head")])
def test_unknown_head_position_stops_only_source_space(source_project, refusal, transform):
    info = sensor_array()
    write_recording(info, "meg")
    info["dev_head_t"] = transform
    write_recording(info, "meg", 2)
    source_project.heschl("data")
    for command in (["check"], ["localise", "brain"]):
        assert "run-2_meg.fif: the device-to-head transform" in refusal(*command)


def test_check_reports_head_movement(source_project, capsys):
    info = sensor_array()
    write_recording(info, "meg")
    turn = translation(*HEAD_CENTRE) @ rotation(0, 0, np.radians(7)) @ translation(*-HEAD_CENTRE)
    matrix = translation(0.003, 0, 0.004) @ turn @ info["dev_head_t"]["trans"]
    info["dev_head_t"] = Transform("meg", "head", matrix)
    write_recording(info, "meg", 2)
    source_project.heschl("check")
    output = capsys.readouterr().out
    assert "up to 5.0 mm" in output
    assert "7.0 degrees" in output


def test_check_refuses_a_searchlight_sensor_without_a_position(source_project, refusal):
    cap = create_cap()
    cap["chs"][cap.ch_names.index("Cz")]["loc"][:] = np.nan
    write_recording(cap, "eeg")
    assert "lacks positions of Cz" in refusal("check")
    source_project.set({"source_spaces": {}})
    source_project.heschl("check")
    source_project.set({"rsa": {"phones": {"states": {"source": "gmm"}}}})
    assert "rsa.phones: the position of Cz" in refusal("check")


def test_digitised_cap_is_accepted_only_in_the_head_frame(public_data):
    info = mne.io.read_info(public_data / "meg-files/neuromag/test-ave.fif.gz", verbose="error")
    info = mne.pick_info(info, mne.pick_types(info, eeg=True))
    validate_geometry(info, info.ch_names, "cap")
    for matrix in (RAS_TO_ALS, head_to_template()["trans"]):
        with pytest.raises(InputError, match="another coordinate frame"):
            validate_geometry(transform_cap(info.copy(), matrix), info.ch_names, "cap")


@pytest.fixture
def kit_raw(public_data):
    names = ("test.sqd", "test_mrk.sqd", "test_elp.txt", "test_hsp.txt")
    return mne.io.read_raw_kit(*(public_data / "meg-files/kit" / n for n in names), verbose="error")


@pytest.mark.parametrize("removed", ["*coordsystem.json", "*headshape.pos"])
def test_kit_markers_give_the_transform_that_mne_computes(project, kit_raw, removed):
    path = mne_bids.BIDSPath("01", task="a", run=2, datatype="meg", root="study")
    path = mne_bids.write_raw_bids(kit_raw, path, verbose="error").fpath
    for file in path.parent.glob(removed):
        file.unlink()
    actual = open_raw(RunFile(path, "01")).info["dev_head_t"]["trans"]
    np.testing.assert_allclose(actual, kit_raw.info["dev_head_t"]["trans"], atol=1e-4)


def test_dipole_is_located_from_kit_markers(source_project, public_data, kit_raw, refusal):
    true_info = mne.pick_info(kit_raw.info, range(0, 157, 2))
    info = mne.create_info(true_info.ch_names, 100, "mag")
    for channel, true_channel in zip(info["chs"], true_info["chs"], strict=True):
        channel.update(loc=true_channel["loc"], coil_type=true_channel["coil_type"])
    directory = write_recording(info, "meg").parent
    shutil.copyfile(public_data / "meg-files/kit/test_mrk.sqd", directory / "sub-01_markers.sqd")
    assert "no digitised head coils" in refusal("check")

    names = ["LPA", "NAS", "RPA", "coil1", "coil2", "coil3", "coil4", "coil5"]
    points = [(100 * point["r"]).tolist() for point in true_info["dig"][:8]]

    def write_coordsystem():
        metadata = {
            "HeadCoilCoordinates": dict(zip(names, points, strict=True)),
            "HeadCoilCoordinateSystem": "KitYokogawa",
            "HeadCoilCoordinateUnits": "cm",
        }
        (directory / "sub-01_coordsystem.json").write_text(json.dumps(metadata))

    write_coordsystem()
    assert measure_dipole_error(source_project, true_info) < MAX_ERROR_MM
    points[3], points[5] = points[5], points[3]
    write_coordsystem()
    assert "from the digitised head coils" in refusal("check")
