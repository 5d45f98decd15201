"""Every file that a custom network uses is in its digest, and no process runs a stale copy."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from builders import ROOT, TINY_MODEL, write_corpus, write_study
from distributed import Client, LocalCluster

from heschl.core import paths
from heschl.nets import architecture_code

pytestmark = pytest.mark.slow
NETWORK = """
from pathlib import Path
from torch import nn
{prologue}

class Network(nn.Module):
    def __init__(self, inputs, layers):
        super().__init__()
        self.rnn = nn.RNN(inputs, layers[0], batch_first=True)

    def forward(self, frames, state):
        hidden, state = self.rnn(frames, state)
        return [hidden], state
"""
PROLOGUE = """
import importlib, sys
import sibling
sys.path.append("vendor")
importlib.import_module("ven" + "dored")
GAIN = Path("tables", "ga" + "in.txt").read_text()
Path("log.txt").open("a").write("imported")

def load_later():
    import lazy
    from safetensors.torch import load_file
    return load_file("tables/weights.safetensors")
"""


@pytest.fixture
def custom(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(architecture_code, "_loaded_digests", {})
    project.heschl("init")
    project.set({"models": {"m": TINY_MODEL}, "models.m.net.architecture": "custom.net:Network"})
    Path("src/custom/net.py").write_text(NETWORK.format(prologue=""))
    yield project
    for name in ("custom", "custom.net"):
        sys.modules.pop(name, None)


def compute_digest(project):
    project.heschl("architecture", "m")
    return json.loads(paths.architecture("m").read_bytes())["code"]


def test_digest_covers_every_used_file_and_no_other(custom, monkeypatch):
    used = ["src/custom/table.bin", "src/sibling.py", "src/indirect.py", "src/lazy.py"]
    used += ["vendor/vendored.py", "tables/gain.txt", "tables/weights.safetensors"]
    unused = ["src/unrelated.py", "tables/notes.txt", "log.txt"]
    for path in map(Path, used + unused):
        path.parent.mkdir(exist_ok=True)
        path.write_text("import indirect" if path.stem == "sibling" else "")
    Path("src/custom/net.py").write_text(NETWORK.format(prologue=PROLOGUE))
    original = compute_digest(custom)

    (trace_path,) = paths.SCRATCH.glob("architecture-*.json")
    locations = json.loads(trace_path.read_bytes())["locations"]
    monkeypatch.setattr(architecture_code, "_run_trace", lambda _: (locations, False))
    for path in map(Path, used + unused):
        content = path.read_text()
        path.write_text(f"{content}\n# edited")
        assert (compute_digest(custom) != original) == (path.as_posix() in used), path
        path.write_text(content)


def test_train_prefers_the_project_package_to_that_of_an_editable_install(custom):
    write_corpus(Path("corpus"))
    custom.heschl("corpus")
    command = [sys.executable, "-P", "-c", "from heschl.cli import main; main()", "train", "m"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "src")}, check=True)
    assert paths.checkpoint("m", 0, trained=True).exists()


def test_worker_with_stale_model_code_is_refused(custom, refusal, monkeypatch):
    write_corpus(Path("corpus"))
    write_study(custom.folder, listeners=["01"])
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        custom.heschl("data")
        monkeypatch.setenv("HESCHL_CLUSTER", cluster.scheduler_address)
        custom.train("m")
        custom.heschl("extract", "m")
        Path("src/custom/net.py").write_text(NETWORK.format(prologue="GAIN = 2"))
        assert "Restart" in refusal("train", "m")  # this process has the old module too
        for name in ("custom", "custom.net"):
            del sys.modules[name]
        architecture_code._loaded_digests.clear()
        custom.train("m")
        assert "stale model code" in refusal("extract", "m")
