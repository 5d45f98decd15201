"""RSA from a simulated BIDS study to its files."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import torch
from builders import CHANNELS, TINY_MODEL, write_corpus, write_encoder
from rsa_simulation import FRONT, WORDS, listener, write_words
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from heschl.core import paths
from heschl.core.params import Params
from heschl.extract import state_sources
from heschl.extract.states import Tokens
from heschl.formats.epochs import open_epochs
from heschl.formats.features import FeatureSet, write_features
from heschl.formats.sections import write_section
from heschl.formats.soundtracks import open_soundtracks
from heschl.formats.spaces import Inverse, Points, write_space
from heschl.formats.states import read_states
from heschl.rsa.brains import on_sensors
from heschl.rsa.group import Group
from heschl.rsa.settings import RsaSettings

QUICK = {"permutations": 99, "step": 0.03, "sweep": [0, 0.2], "states": {"source": "code"}}
FOLDER = Path("metrics/figures/rsa-a")


def analyse(project, section="rsa", **settings):
    project.set({"rsa": {}, "rsa_sources": {}, section: {"a": QUICK | settings}})
    for command in (["epochs", "a"], ["states", "a"], ["rsa", "a"]):
        project.heschl(*command)
    return json.loads(Path("metrics/rsa/a.json").read_text())


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def stored():
    with open_epochs(paths.epochs("a")) as epochs:
        data = [epochs.data(each.name, slice(None)) for each in epochs.listeners]
        return data, read_states(paths.states("a"), epochs.digest)


def test_a_planted_code_is_found_at_its_sensors_and_lag(project):
    codes = write_words(project)
    values = analyse(project, radius_mm=0, lags=[0, 0.1, 0.2], covariates=[])
    (peak,) = rows(FOLDER / "features.csv")
    assert (peak["point"] in FRONT, peak["lag"], peak["p"]) == (True, "0.1", "0.01")
    assert values["features"]["code"]["significant_points"] == len(FRONT)
    assert (values["items"], values["listeners"]) == (len(WORDS), 3)

    data, states = stored()
    expected = np.array([codes[word][:27] for word in states.items])
    expected = (expected - expected.mean((0, 1))) / expected.std((0, 1))
    np.testing.assert_allclose(states.models["code"], expected, atol=1e-4)
    course = []
    for w in range(0, 22, 3):
        patterns = [own[2 * w + 20 : 2 * w + 32, :, CHANNELS.index("Fz")].T for own in data]
        brain = np.mean([pdist(own, "correlation") for own in patterns], axis=0)
        model = pdist(expected[:, w : w + 6].reshape(len(WORDS), -1), "correlation")
        course.append(spearmanr(brain, model).statistic)
    maps = {e.comment: e for e in mne.read_evokeds("data/rsa/a/maps-ave.fif", verbose="error")}
    found = maps["01_code_100ms_course"]
    np.testing.assert_allclose(found.get_data("Fz")[0], course, atol=1e-3)
    np.testing.assert_allclose(found.times, 0.13 + 0.03 * np.arange(8), atol=1e-6)
    kept = maps["01_code_100ms_thresholded"]
    assert {CHANNELS[i] for i in np.flatnonzero(kept.data)} == set(FRONT)


def test_phone_features_reach_the_report_and_every_byte_repeats(project):
    write_words(project)
    table = "phone,+nasal,$hiss$\nM,1,0\nN,1,0\nS,0,1\nZ,0,1\nAA,0,0\n"
    Path("study/phones.csv").write_text(table)
    project.set({"study.phone_table": "phones.csv"})
    project.heschl("data")
    settings = {"states": {"source": "code", "by_phone": True}, "correction": "pooled"}
    analyse(project, **settings)
    files = [p for top in ("metrics", "data/rsa") for p in Path(top).rglob("*.*")]
    before = {path: path.read_bytes() for path in [*files, paths.epochs("a"), paths.states("a")]}
    analyse(project, **settings)
    assert [path for path in before if path.read_bytes() != before[path]] == []

    section = json.loads((FOLDER / "section.json").read_text())
    shown = [block["file"] for block in section["blocks"] if block["kind"] == "figure"]
    assert set(shown) == {path.name for path in FOLDER.glob("*.svg")}
    with write_section(paths.FIGURES / "trf", "TRFs", False):
        pass
    project.heschl("report")
    page = paths.REPORT.read_text(encoding="utf-8")
    assert page.count("<img") == len(shown) == 6
    for words in ("5 phones", "99 permutations", "within 50 mm", "lacks IY", "do not control"):
        assert words in page
    project.set({"rsa": {}})  # its files stay on disk
    project.heschl("report")
    assert "Searchlight" not in paths.REPORT.read_text(encoding="utf-8")
    assert [row["feature"] for row in rows(FOLDER / "features.csv")] == ["'+nasal", "$hiss$"]
    betas = rows(Path("data/rsa/a/betas.csv"))
    nasal = [float(b["beta"]) for b in betas if b["point"] == "Fz" and b["phone"] in ("M", "N")]
    fit = next(row for row in rows(Path("data/rsa/a/fits.csv")) if row["point"] == "Fz")
    assert float(fit["fit"]) == pytest.approx(sum(nasal), abs=1e-5)


def test_sources_are_fitted_within_their_mask_and_saved_by_vertex(project):
    write_words(project)
    # Each source copies one channel, which the operators list backwards.
    sides, vertices = np.repeat([0, 1], 5), np.array([2, 4, 6, 8, 10] * 2)
    places = np.column_stack([0.1 * sides - 0.05, 0.001 * vertices, 0.001 * vertices])
    edges, regions = np.array([[2, 3], [8, 9]]), {"most": np.arange(10) != 4}
    points = Points("surface", "x", CHANNELS, places, edges, vertices, sides, regions)
    inverse = Inverse(CHANNELS[::-1], np.eye(10)[:, None, ::-1], csr_array(np.eye(10)))
    write_space(paths.space("s"), points, [(name, inverse) for name in ("01", "02", "03")])
    project.set({"source_spaces": {"s": {}}})
    assert analyse(project, "rsa_sources", space="s", regions=["most"])["points"] == 9
    found = mne.read_source_estimate("data/rsa/a/01_code_100ms_thresholded")
    assert [own.tolist() for own in found.vertices] == [[2, 4, 6, 8], [2, 4, 6, 8, 10]]
    assert np.flatnonzero(found.data).tolist() == [0, 4]  # Fz and F4; F3 is outside the mask
    sizes = {row["point"]: row["patch_size"] for row in rows(Path("data/rsa/a/points.csv"))}
    assert (sizes["Fz"], sizes["Pz"]) == ("1", "2")


def test_a_volume_finds_frontal_sensors_in_front(project):
    write_words(project)
    project.set({"source_spaces": {"s": {"spacing": 30}}})
    project.heschl("localise", "s")
    analyse(project, "rsa_sources", space="s", radius_mm=30, sweep=[])
    (peak,) = rows(FOLDER / "features.csv")
    places = {row["point"]: row for row in rows(Path("data/rsa/a/points.csv"))}
    assert (peak["p"], float(places[peak["point"]]["y_mm"]) >= 0) == ("0.01", True)
    found = mne.read_source_estimate("data/rsa/a/01_code_100ms_fit-vl.stc")
    own = found.data[found.vertices[0] == int(peak["point"][1:])]
    assert own.item() == pytest.approx(float(peak["fit"]), abs=1e-5)


def test_a_networks_layers_and_its_twin_are_different_states(project, refusal):
    write_words(project, audio=True)
    write_corpus(Path("corpus"))
    project.set({"models": {"m": TINY_MODEL}, "models.m.net.layers": [16, 12]})
    project.train("m")
    project.set({"rsa": {"a": QUICK}})
    project.heschl("epochs", "a")
    found = []
    for choice in ({}, {"layer": 1}, {"layer": 1, "trained": False}, {"by_phone": True}):
        project.set({"rsa": {"a": {"states": {"source": "m"} | choice}}})
        project.heschl("states", "a")
        found.append(stored()[1].models)
    assert [own["m"].shape[1:] for own in found[:3]] == [(27, 12), (27, 16), (27, 16)]
    assert not np.allclose(found[1]["m"], found[2]["m"], atol=1e-3)
    assert list(found[3]) == ["AA", "IY", "M", "N", "S", "Z"]
    project.set({"rsa.a.states.layer": 3})
    assert "states.layer is 3, which m lacks" in refusal("states", "a")


@pytest.mark.parametrize("context", ["full", "trailing"])
def test_a_pretrained_layer_is_that_of_its_features(project, refusal, context):
    write_words(project, audio=True)
    write_encoder(Path("tiny"))
    own = {"path": "tiny", "context": context, "window": 0.5, "stride": 0.2}
    own |= {"reductions": ["none"], "layers": [1], "untrained_twin": False}
    project.set({"pretrained_local": {"p": own}})
    project.heschl("extract", "p")
    values = analyse(project, states={"source": "p", "layer": 1})
    with open_epochs(paths.epochs("a")) as epochs, open_soundtracks(paths.SOUNDTRACKS) as study:
        expected = Tokens(epochs, 27).sample(state_sources.features("p", study))
    np.testing.assert_allclose(stored()[1].models["p"], expected, atol=1e-4)
    assert (values["look_ahead"] > 0) == (context == "full")
    project.set({"rsa.a.states.layer": 2})
    assert "would miss new weights in layer2" in refusal("states", "a")


@pytest.mark.slow
def test_threads_and_dask_give_the_same_maps(project, monkeypatch, capsys):
    write_words(project)
    monkeypatch.setattr("heschl.rsa.maps._BUFFER", 4 * 435)  # three chunks of ten sensors
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    analyse(project)
    threads = pd.read_csv("data/rsa/a/fits.csv")
    monkeypatch.setenv("HESCHL_CLUSTER", "local:2")
    project.heschl("rsa", "a")
    assert "Running on Dask" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv("data/rsa/a/fits.csv"), threads, atol=1e-6)


def test_listeners_reach_another_process_and_read_the_same(project):
    write_words(project)
    project.set({"rsa": {"a": QUICK}})
    project.heschl("epochs", "a")
    with open_epochs(paths.epochs("a")) as epochs:
        brains = on_sensors(epochs, RsaSettings(states={}), "rsa.a")
        data = [epochs.data(each.name, slice(20, 32)) for each in epochs.listeners]
    copies = pickle.loads(pickle.dumps(brains.listeners))
    direct = [listener(own.transpose(1, 2, 0), window=12) for own in data]
    found, expected = (
        Group(group, brains.patches, torch.device("cpu")).mean(frame).rdms
        for group, frame in ((copies, 10), (direct, 0))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_states_of_other_epochs_are_refused(project, refusal):
    write_words(project)
    project.set({"rsa": {"a": QUICK}})
    project.heschl("epochs", "a")
    project.heschl("states", "a")
    shutil.rmtree("data/cache/epochs")
    project.set({"epochs.most_frequent": 20})
    project.heschl("epochs", "a")
    assert "data/cache/epochs/a has changed" in refusal("rsa", "a")
    shutil.rmtree(paths.PROVENANCE)  # as in a project of the first release
    assert "was made with other epochs" in refusal("rsa", "a")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"states": {"source": "basline"}}, "Did you mean 'baseline'?"),
        ({"states": {"sorce": "gmm"}}, "rsa.a.states.sorce is not a setting"),
        ({"states": {"trained": False}}, "gmm has no untrained twin"),
        ({"states": {"source": "baseline", "layer": 0}}, "baseline is no network"),
        ({"lags": [100]}, "rsa.a.lags.0 is 100"),
        ({"lags": [-0.07]}, "needs epochs from -0.07 to 0.2 s"),
        ({"sweep": [0.34]}, "Widen epochs.tmin and epochs.tmax"),
        ({"window": 0.29}, "longer than states.duration"),
        ({"window": 0.065}, "multiple of 0.01"),
        ({"radius_mm": 0.02}, "Give millimetres"),
        ({"alpha": 0.0001}, "1000 permutations cannot reach"),
    ],
)
def test_a_mistaken_analysis_stops_the_first_stage(project, refusal, settings, message):
    project.set({"rsa": {"a": {"states": {}} | settings}})
    assert message in refusal("data")


def test_epochs_of_a_carrier_need_the_setting(project, refusal):
    write_words(project)
    project.set({"rsa": {"a": QUICK}, "epochs.highpass": 35, "epochs.lowpass": 45})
    for command in (["check"], ["epochs", "a"]):
        assert "epochs.highpass is 35 Hz" in refusal(*command)
    project.set({"study.carrier": True})
    project.heschl("epochs", "a")
    assert paths.epochs("a").exists()


def test_hub_model_is_loaded_at_the_commit_of_its_features(project, monkeypatch):
    write_words(project)
    project.set({"pretrained": {"p": {"name": "owner/encoder"}}})
    monkeypatch.setattr("heschl.extract.pretrained.load_model", lambda spec: spec)
    with open_soundtracks(paths.SOUNDTRACKS) as study:
        with write_features(paths.features("p"), study.digest) as file:
            file.add(FeatureSet("p", ["0"], 50, 0, {"commit": "a" * 40}), 0, np.zeros((1, 1)))
        spec = state_sources._load(Params(), "pretrained", "p", True, study)
    assert spec.revision == "a" * 40
