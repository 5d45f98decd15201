"""Scores in regions of sensors and sources, on simulated recordings."""

import csv
import json
import shutil
from pathlib import Path

import eelbrain
import mne
import nibabel
import numpy as np
import pytest
import torch
from anatomy import CENTRES, RADIUS, forward, write_meg_study, write_subject
from builders import NO_AUDIO, write_study
from mne.minimum_norm import apply_inverse_raw, make_inverse_operator, write_inverse_operator

from heschl.core import paths
from heschl.formats.fits import open_fits
from heschl.formats.maps import read_maps
from heschl.formats.responses import open_responses
from heschl.formats.spaces import open_space
from heschl.maps.sources import Sources
from heschl.results import Results

PLACE, ALONG = np.array([-51.0, -3, 30]), [0.0, 0.7, -0.7]  # mm; a radial current has no field
NEAR = {"centre": PLACE.tolist(), "radius": 40}


def regions(project):
    project.fit()
    for space in project.params["source_spaces"]:
        project.heschl("localise", space)
        project.heschl("map", space)
    with open_fits(paths.fits("baseline")) as fits:
        maps = read_maps(paths.maps("brain"), fits.protocol)
    rho = maps.alone["baseline"]
    return maps, {name: np.nanmean(rho[:, mask], 1) for name, mask in maps.points.regions.items()}


def test_source_scores_equal_those_of_explicit_source_signals():
    rng = np.random.default_rng(0)
    y = 1e-13 * rng.normal(5, 1, (300, 6))
    predicted, kernel = y + 1e-13 * rng.normal(size=y.shape), rng.normal(size=(9, 3, 6))
    explicit = [np.einsum("skc,tc->stk", kernel, x - x.mean(0)) for x in (predicted, y)]
    expected = [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(*explicit, strict=True)]
    sources, p = Sources(torch.tensor(kernel), torch.tensor(y)), predicted - predicted.mean(0)
    found = sources.correlation(torch.tensor(p.T @ p), torch.tensor(p.T @ y))
    np.testing.assert_allclose(found, expected)


def test_source_maps_equal_the_held_out_predictions_through_the_inverse(project):
    write_meg_study(project.folder, PLACE, ALONG, ["01"])
    Path("late").mkdir()
    for path in Path("arrays").iterdir():
        np.save(Path("late", path.name), np.roll(np.load(path), 30, 0) ** 2)
    project.set(NO_AUDIO | {"arrays.late": NO_AUDIO["arrays"]["baseline"] | {"path": "late"}})
    project.set({"source_spaces": {"brain": {"spacing": 30, "regions": {"near": NEAR}}}})
    project.scores()
    with open_fits(paths.fits("baseline")) as fits, open_space(paths.space("brain")) as space:
        maps, inverse = read_maps(paths.maps("brain"), fits.protocol), space.inverse("01")

    def explicit(predictor, joint):
        data, rho = eelbrain.combine(Results().held_out(predictor, "01", joint)), []
        for fold in (data[data["fold"].x == k] for k in range(4)):
            sides = (fold[key].sub(sensor=inverse.channels).x for key in ("prediction", "response"))
            p, y = (np.einsum("skc,tc->skt", inverse.kernel, x - x.mean(0)) for x in sides)
            rho.append([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(p, y, strict=True)])
        return inverse.morph @ np.mean(rho, 0)

    gain = explicit("late", True) - explicit("baseline", False)
    assert np.abs(gain).max() > 1e-4
    np.testing.assert_allclose(maps.alone["late"][0], explicit("late", False), atol=1e-5)
    np.testing.assert_allclose(maps.unique["late"][0], gain, atol=1e-5)
    assert Path("metrics/figures/trf/map-brain-unique_rho.svg").exists()
    assert set(json.loads(Path("metrics/regions.json").read_text())["brain"]["near"]["late"]) > {
        "p"
    }


def test_sensor_regions(project):
    write_study(project.folder)
    path = next(Path("study/sub-02").rglob("*.fif"))
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw[["P3", "P4", "Pz"], :] = np.random.default_rng(0).normal(size=(3, raw.n_times))
    raw.save(path, overwrite=True, verbose="error")
    project.set(NO_AUDIO | {"regions": {"front": ["fz", "F[34]"], "back": "P*", "all": "eeg"}})
    overall = project.scores()["baseline"]["rho_cv"]
    rows = csv.DictReader(Path("metrics/regions.csv").read_text().splitlines())
    rho = {(row["region"], row["listener"]): float(row["rho_cv"]) for row in rows}
    assert abs(rho["back", "sub-02"]) < 0.1
    assert min(rho["back", "sub-01"], rho["front", "sub-02"]) > 0.7
    means = json.loads(Path("metrics/regions.json").read_text())["sensors"]
    assert means["all"]["baseline"]["rho_cv"] == pytest.approx(overall, abs=1e-6)


def test_a_source_is_found_on_the_template_without_any_anatomy(project):
    write_meg_study(project.folder, PLACE, ALONG, ["01"])
    mask = np.zeros((40, 40, 40))
    mask[28:] = 1  # x from 40 mm
    affine = np.diag([5.0, 5, 5, 1])
    affine[:3, 3] = -100
    nibabel.save(nibabel.Nifti1Image(mask, affine), "study/right.nii.gz")
    near = {"centre": PLACE.tolist(), "radius": 20}
    space = {"spacing": 15, "regions": {"near": near, "far": "right.nii.gz"}}
    project.set(NO_AUDIO | {"source_spaces": {"brain": space}})
    maps, rho = regions(project)
    assert np.all(maps.points.positions[maps.points.regions["far"], 0] > 0.037)
    assert rho["near"] > 0.5 > 0.2 > rho["far"]
    with open_space(paths.space("brain")) as space, open_fits(paths.fits("baseline")) as fits:
        trf = space.inverse("01").kernel @ fits.trf("baseline", "01")[:, 0].T
    strongest = maps.points.positions[np.square(trf).sum((1, 2)).argmax()]
    assert np.linalg.norm(1000 * strongest - PLACE) < 20


def test_a_source_is_found_through_each_listeners_own_inverse(project, refusal):
    forwards = np.array([0, 1, 0])  # cortical currents cross the surface
    info = write_meg_study(project.folder, CENTRES["lh"] + RADIUS * forwards, forwards)
    subjects, operators = Path("study/freesurfer"), {}
    write_subject(subjects, "fsaverage")
    for listener, turn in (("01", 2.0), ("02", np.pi)):
        write_subject(subjects, f"s{listener}", turn)
        with mne.use_log_level("error"):
            sources = mne.setup_source_space(f"s{listener}", "ico3", "white", subjects, False)
            operator = make_inverse_operator(
                info, forward(info, sources), mne.make_ad_hoc_cov(info)
            )
            write_inverse_operator(f"study/{listener}-inv.fif", operator)
        operators[listener] = operator
    space = {"spacing": "ico2", "anatomy": "freesurfer", "inverse": "{listener}-inv.fif"}
    space["regions"] = {"near": "front-lh", "far": ["lateral-rh", "back-r*"]}
    project.set(NO_AUDIO | {"source_spaces": {"brain": space}})
    before = set(Path("study").rglob("*"))
    _, rho = regions(project)
    assert np.all(rho["near"] > 0.35)
    assert np.all(rho["far"] < 0.15)
    assert set(Path("study").rglob("*")) == before

    with open_space(paths.space("brain")) as stored, open_responses(paths.RESPONSES) as responses:
        inverse, data = stored.inverse("01"), responses.data("01", 0).T
    raw = mne.io.RawArray(data, info, verbose="error")
    own = apply_inverse_raw(
        raw, operators["01"], 1 / 9, "sLORETA", pick_ori="normal", verbose="error"
    ).data
    np.testing.assert_allclose(inverse.kernel[:, 0] @ data, own, atol=1e-3 * own.std())

    project.set({"source_spaces.brain.regions.near": "latral-lh"})
    assert "Did you mean 'lateral-lh'?" in refusal("localise", "brain")
    Path("study/02-inv.fif").unlink()
    project.set({"source_spaces.brain.regions": {}})
    assert "listener 02 needs" in refusal("check")


def test_an_inverse_that_needs_a_bad_channel_is_refused(project, refusal):
    info = write_meg_study(project.folder, PLACE, ALONG, ["01"])
    with mne.use_log_level("error"):
        sources = mne.setup_volume_source_space(pos=25.0, sphere=(0, -0.018, 0.01, 0.07))
        operator = make_inverse_operator(info, forward(info, sources), mne.make_ad_hoc_cov(info))
        write_inverse_operator("study/01-inv.fif", operator)
    path = next(Path("study").rglob("*_meg.fif"))
    raw = mne.io.read_raw(shutil.move(path, "old_raw.fif"), verbose="error")
    raw.info["bads"] = raw.ch_names[:1]
    raw.save(path, verbose="error")
    project.set(NO_AUDIO | {"source_spaces": {"brain": {"inverse": "{listener}-inv.fif"}}})
    project.heschl("data")
    assert f"needs the channels {raw.ch_names[0]}" in refusal("localise", "brain")
