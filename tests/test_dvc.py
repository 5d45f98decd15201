"""The pipeline under DVC itself, in a copy of the repository with a small study outside it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from builders import NO_AUDIO, ROOT, TINY_MODEL, Project, write_corpus, write_study

pytestmark = pytest.mark.slow
LAST = {"map", "compare", "report"}


def exclude_always_changed(stages):
    return {stage for stage in stages if stage.split("@")[0] not in ("code", "architecture")}


class Checkout(Project):
    variables = {
        f"GIT_{r}_{k}": "test" for r in ("AUTHOR", "COMMITTER") for k in ("NAME", "EMAIL")
    } | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "DVC_NO_ANALYTICS": "1",
    }

    def run(self, command, fails=False):
        options = {"cwd": self.folder, "env": os.environ | self.variables, "encoding": "utf-8"}
        done = subprocess.run(command, shell=True, capture_output=True, **options)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    def stages(self, command):
        return exclude_always_changed(re.findall(r"Running stage '(.+)'", self.run(command)))

    def stale(self):
        return exclude_always_changed(json.loads(self.run("dvc status --json")))

    def read(self, name):
        return (self.folder / name).read_bytes()


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_study(outside, listeners=["01"])
    write_corpus(outside / "corpus")
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("dvc.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, folder)
    tokens = folder / "src/heschl/demo/speech/tokens.csv"
    tokens.write_bytes(b"".join(tokens.read_bytes().splitlines(keepends=True)[:7]))

    checkout = Checkout(folder)
    checkout.outside = outside
    checkout.set(
        {
            "study.root": str(outside / "study"),
            "corpus.root": str(outside / "corpus"),
            "acoustics.baseline.bands": 1,
            "trf.shifts": 0,
            "arrays": {"own": NO_AUDIO["arrays"]["baseline"] | {"path": str(outside / "arrays")}},
            "models": {"first": TINY_MODEL},
        }
    )
    checkout.run("git init -b main && dvc init")
    checkout.log = checkout.run("dvc repro")
    checkout.run("git add -A && git commit -m first")
    return checkout


@pytest.fixture
def checkout(committed):
    yield committed
    committed.run("git checkout -f main && git clean -fd && dvc checkout -f")


def test_a_second_repro_runs_nothing(checkout):
    assert checkout.stages("dvc repro") == set()


def test_without_an_analysis_rsa_has_no_stage(checkout):
    assert not re.search("Running stage '(epochs|states|rsa)", checkout.log)


def test_what_a_killed_stage_leaves_changes_no_dep(checkout):
    for folder in ("data/cache/fits", "metrics/figures"):
        (left := checkout.folder / folder / ".partial-abc").mkdir()
        (left / "first.h5").write_bytes(b"half")
    assert checkout.stale() == set()


def test_the_study_is_checked_before_training_and_the_demo_study_is_not_made(checkout):
    order = re.findall(r"Running stage '(.+)'", checkout.log)
    assert order.index("data") < order.index("extract-arrays@own") < order.index("train@first")
    assert not list((checkout.folder / "data/demo/study").glob("sub-*"))


def test_a_lag_window_reruns_only_the_fits_and_branches_compare(checkout):
    before = checkout.read("data/cache/fits/first.h5")
    ran = checkout.stages("dvc exp run -S trf.tmax=0.8")
    assert ran == {"trf@first", "trf-arrays@own", "trf-acoustics@baseline", *LAST}
    checkout.run("git checkout -b longer && git commit -am longer")

    changes = json.loads(checkout.run("dvc metrics diff main longer --json"))["metrics/scores.json"]
    assert changes["baseline.rho_cv"]["diff"] != 0
    assert changes["own.delta_rho"]["diff"] != 0
    plots = json.loads(checkout.run("dvc plots diff main longer --json"))["data"]
    for score in ("rho_cv", "delta_rho", "metrics/curves/first.csv"):
        assert sorted(plots[score][0]["revisions"]) == ["longer", "main"]

    assert checkout.read("data/cache/fits/first.h5") != before
    checkout.run("git checkout main && dvc checkout")
    assert checkout.read("data/cache/fits/first.h5") == before


def test_a_new_model_runs_only_its_own_stages(checkout):
    checkout.set({"models.second": TINY_MODEL})
    del checkout.params["models"]["second"]
    own = {f"{stage}@second" for stage in ("train", "extract", "align", "trf")}
    assert checkout.stages("dvc repro") == own | LAST


def test_an_experiment_runs_its_own_code(checkout):
    source = checkout.folder / "src/heschl/compare/stage.py"
    source.write_text(source.read_text().replace("_DIGITS = 7", "_DIGITS = 1"))
    checkout.run("dvc exp run --temp -n rounded && git checkout -f && dvc exp apply rounded")
    score = json.loads(checkout.read("metrics/scores.json"))["baseline"]["rho_cv"]
    assert score == round(score, 1)


@pytest.mark.parametrize("pattern", ["*_eeg.fif", "*_events.tsv", "a.wav"])
def test_a_changed_input_outside_the_repository_is_noticed(checkout, pattern):
    path = next((checkout.outside / "study").rglob(pattern))
    original = path.read_bytes()
    try:
        if pattern == "a.wav":
            soundfile.write(path, soundfile.read(path)[0][::-1], 8000, "FLOAT")
        else:
            path.write_bytes(original + b"\n")
        assert checkout.stale() == {"data"}
    finally:
        path.write_bytes(original)


def test_a_new_architecture_retrains_no_other_model(checkout):
    folder = checkout.folder / "src/heschl/nets/architectures"
    shutil.copy(folder / "gru.py", folder / "another.py")
    assert checkout.stages("dvc repro") == set()
    (folder / "lstm.py").write_text((folder / "gru.py").read_text())
    assert "train@first" in checkout.stages("dvc repro train@first")


def test_a_source_name_never_reaches_the_shell(checkout):
    checkout.set({"acoustics.a;touch injected": {}})
    del checkout.params["acoustics"]["a;touch injected"]
    message = checkout.run("dvc repro --single-item extract-acoustics", fails=True)
    assert "cannot be a name" in message
    assert not (checkout.folder / "injected").exists()


def test_a_change_in_a_nested_dvc_project_is_noticed(checkout):
    shutil.copytree(checkout.outside / "arrays", directory := checkout.folder / "nested/arrays")
    checkout.run("cd nested && dvc init --subdir")
    original = checkout.params["arrays"]["own"]["path"]
    checkout.set({"arrays.own.path": "nested/arrays"})
    checkout.params["arrays"]["own"]["path"] = original
    assert checkout.stages("dvc repro extract-arrays@own") == {"extract-arrays@own"}
    np.save(directory / "a.npy", np.load(directory / "a.npy")[::-1])
    assert checkout.stages("dvc repro extract-arrays@own") == {"extract-arrays@own"}
