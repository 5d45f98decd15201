"""A wheel in an environment of its own, and the commands of docs/install.md."""

import os
import site
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from builders import NO_AUDIO, ROOT, TINY_MODEL, write_corpus, write_study
from hatchling.builders.wheel import WheelBuilder
from test_docs import blocks
from test_dvc import Checkout

from heschl.init import template

START, UPDATE, SHARE = (block.splitlines() for block in blocks("install.md", "sh"))


class Installed(Checkout):
    """A terminal in which the wheel is installed. Its other packages are those of the tests."""

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "params.yaml").unlink()
        (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
        venv.create(home := folder / "environment")
        places = sysconfig.get_paths("venv", {"base": home, "platbase": home})
        Path(places["purelib"], "tests.pth").write_text("\n".join(site.getsitepackages()))
        self.package = Path(places["purelib"], "heschl")
        path = os.pathsep.join([places["scripts"], self.variables["PATH"]])
        self.variables = self.variables | {"PATH": path, "PYTHONPATH": ""}
        self.run(f'python -m pip install --no-index --no-deps --ignore-installed "{wheel}"')

    def follow(self, lines):
        """Return the stages that ran."""
        ran = set()
        for line in lines:
            if line.startswith("cd "):
                self.folder = (self.folder / line[3:]).resolve()
            else:
                ran |= self.stages(line)
        return ran


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8", newline="\n")


@pytest.mark.slow
def test_a_project_runs_is_shared_and_follows_an_upgrade(tmp_path):
    user = Installed(tmp_path)
    write_study(tmp_path, listeners=["01"])
    user.follow(START[:2])
    assert user.read("params.yaml") == (ROOT / "params.yaml").read_bytes()
    assert user.read("dvc.yaml").partition(b"\n")[2] == (ROOT / "dvc.yaml").read_bytes()

    tokens = user.package / "demo/speech/tokens.csv"
    tokens.write_bytes(b"".join(tokens.read_bytes().splitlines(keepends=True)[:7]))
    write_corpus(tmp_path / "corpus")
    user.set(NO_AUDIO | {"study.root": "../study", "arrays.baseline.path": "../arrays"})
    user.set({"corpus.root": "../corpus", "trf.shifts": 0})
    assert {"trf-arrays@baseline", "report"} <= user.follow(START[2:])
    assert b"environment" not in user.read("dvc.lock")
    report = user.read("metrics/report.html")

    assert user.follow(SHARE) == set()
    assert (user.folder.name, user.read("metrics/report.html")) == ("colleague", report)

    edit(user.package / "report/page.html", "Heschl report", "Newer report")
    assert user.stages("dvc repro") == {"report"}

    edit(user.package / "init/files/dvc.yaml.in", "# The pipeline.", "# A newer pipeline.")
    assert "Run `heschl init --update`" in user.run("dvc repro", fails=True)
    user.follow(UPDATE)
    assert b"A newer pipeline" in user.read("dvc.yaml")
    assert user.stages("dvc repro") == set()


def contents(folder):
    files = [path for path in folder.rglob("*") if ".git" not in path.parts and path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_init_overwrites_nothing_and_an_update_only_adds(project, refusal):
    del project.params["rsa"]
    project.set({})
    Path(".gitignore").write_text("mine")
    before = contents(project.folder)
    project.heschl("init")
    assert before.items() < (made := contents(project.folder)).items()
    assert set(made) == set(template.FILES)
    project.heschl("init")
    assert contents(project.folder) == made

    edit(Path("dvc.yaml"), template.version(), "older")
    Path("dvc.yaml.old").write_text("from the last time")
    assert "dvc.yaml is pipeline older" in refusal("code")
    project.heschl("init", "--update")
    project.heschl("code")
    after = contents(project.folder)
    assert after["params.yaml"] == before["params.yaml"] + b"rsa: {}\n"
    assert after[".gitignore"] == b"mine\n" + (ROOT / ".gitignore").read_bytes()
    assert (after["dvc.yaml.old"], after["dvc.yaml"]) == (b"from the last time", made["dvc.yaml"])
    assert b"pipeline older" in after["dvc.yaml.old1"]


def test_init_leaves_another_pipeline_alone(project, refusal):
    Path("dvc.yaml").write_text("stages: {}")
    before = contents(project.folder)
    assert "was not written by `heschl init`" in refusal("init", "--update")
    assert "is a file" in refusal("init", "dvc.yaml")
    assert contents(project.folder) == before


def test_a_stage_finds_the_users_own_network_without_dvc(project, monkeypatch):
    project.heschl("init")
    Path("src/ownnet.py").write_text("class Net: ...")
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.set({"models": {"m": TINY_MODEL}, "models.m.net.architecture": "ownnet:Net"})
    project.heschl("architecture", "m")
    assert Path("data/cache/architectures/m.json").exists()
