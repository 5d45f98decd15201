"""Simulated anatomy: FreeSurfer subjects whose hemispheres are balls, and MEG from one source."""

from pathlib import Path

import mne
import nibabel
import numpy as np
from builders import event, write_study

from heschl.core.files import write_table
from heschl.simulate.head import sensor_array
from heschl.study.coordinates import head_to_template

CENTRES = {"lh": np.array([-30, -18, 15]), "rh": np.array([30, -18, 15])}  # mm
RADIUS = 30


def write_subject(subjects, name, turn=0.0, names=("lateral", "front", "back")):
    """The atlas has `names` for the side, the front and the back of each hemisphere.

    With `turn` the vertices are numbered otherwise, as in any two brains, and only the
    registered sphere says which correspond.
    """
    sphere = mne.surface._get_ico_surface(4)
    unit = mne.transforms.apply_trans(mne.transforms.rotation(0, 0, turn), sphere["rr"])
    for folder in ("surf", "label"):
        Path(subjects, name, folder).mkdir(parents=True)
    for side, centre in CENTRES.items():
        surfaces = {
            "white": centre + RADIUS * unit,
            "sphere": 100 * sphere["rr"],
            "sphere.reg": 100 * unit,
        }
        for kind, points in surfaces.items():
            mne.write_surface(
                Path(subjects, name, "surf", f"{side}.{kind}"), points, sphere["tris"]
            )
        outward = unit[:, 0] * np.sign(centre[0])
        labels = np.select([outward > 0.6, unit[:, 1] > 0.7, unit[:, 1] < -0.7], [1, 2, 3], 0)
        colours = np.array([[25, 5, 25, 0], [200, 0, 0, 0], [0, 200, 0, 0], [0, 0, 200, 0]])
        annot = Path(subjects, name, "label", f"{side}.aparc.annot")
        nibabel.freesurfer.write_annot(annot, labels, colours, ["unknown", *names])


def forward(info, sources):
    centre = mne.transforms.apply_trans(
        mne.transforms.invert_transform(head_to_template()), [0, -0.018, 0.01]
    )
    eeg = "eeg" in info.get_channel_types()
    sphere = mne.make_sphere_model(centre, head_radius=0.1 if eeg else None, verbose="error")
    return mne.make_forward_solution(
        info,
        head_to_template(),
        sources,
        sphere,
        eeg=eeg,
        ignore_ref=not info.compensation_grade,
        verbose="error",
    )


def write_meg_study(folder, place, direction, listeners=("01", "02"), snr=0.3):
    """The stories of `write_study`, heard by one dipole at `place` (mm on the template)."""
    write_study(folder, listeners=())
    info, rng = sensor_array(), np.random.default_rng(0)
    dipole = {"rr": np.array([place]) / 1000, "nn": np.array([direction], float)}
    lead = forward(info, mne.setup_volume_source_space(pos=dipole, verbose="error"))["sol"]["data"]
    field, times = lead @ direction, np.arange(4200) / 100
    signal = np.zeros(len(times))
    for name, onset in (("a", 2), ("b", 23)):
        envelope = np.load(folder / f"arrays/{name}.npy")[::2]
        signal[onset * 100 + 10 :][: len(envelope)] = envelope
    for listener in listeners:
        data = snr * np.outer(field / field.std(), signal / signal.std())
        raw = mne.io.RawArray(2e-14 * (data + rng.normal(size=data.shape)), info, verbose="error")
        stem = folder / f"study/sub-{listener}/meg/sub-{listener}_task-listen"
        write_table(Path(f"{stem}_events.tsv"), [event(2, 15, "a.wav"), event(23, 15, "b.wav")])
        raw.save(f"{stem}_meg.fif", verbose="error")
    return info
