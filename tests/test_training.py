import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import ROOT, TINY_MODEL, write_corpus, write_sentences

from heschl.core import paths
from heschl.nets.checkpoint import read_tensors
from heschl.train.competition import competition
from heschl.train.sentences import bucketed

COMMAND = [sys.executable, str(ROOT / "src/run.py"), "train", "m"]
TRAINED = paths.checkpoint("m", 0, True)


def configure(project, net, **train):
    model = TINY_MODEL | {"net": {"layers": [32], "bands": 16, "stride": 3} | net}
    project.set({"models": {"m": model | {"train": {"steps": 200, "batch": 8} | train}}})


def curve(column):
    return [
        float(r[column]) for r in csv.DictReader(Path("metrics/curves/m.csv").read_text().split())
    ]


def assert_learns(project):
    assert project.train("m")["wer"] <= 0.1
    assert json.loads(Path("metrics/train/m_untrained.json").read_text())["wer"] >= 0.4


@pytest.mark.parametrize(
    ("net", "train"),
    [
        ({}, {}),
        ({"layers": [24, 24], "frontend": "gammatone"}, {"competitor": 16}),
        ({"output": "sparse", "sparse_units": 30, "sparse_active": 3}, {}),
        ({"output": "embedding"}, {}),
        ({"architecture": "leaky", "frontend": "gammatone"}, {}),
    ],
)
def test_word_recognisers_learn(project, net, train):
    write_corpus(Path("corpus"), takes=20)
    Path("corpus/vectors.txt").write_text("4 3\nup 1 0 0\nDown 0 1 0\nnull 0 0 1\nhigh 1 1 1\n")
    project.set({"corpus.embeddings": "vectors.txt"})
    configure(project, net, **train)
    assert_learns(project)
    assert Path("models/m/seed0-competition.png").exists()


@pytest.mark.parametrize(
    "net",
    [
        {"architecture": "lstm", "symbols": "phones"},
        {"architecture": "gru"},
        {"architecture": "transformer"},
        {"architecture": "conformer"},
        {"architecture": "leaky"},
        {"output": "transducer"},
    ],
    ids=lambda net: "-".join(net.values()),
)
def test_continuous_recognisers_learn(project, net):
    write_sentences(Path("corpus"))
    Path("corpus/words.dic").write_text("AB  EY1 B\nBA  B EY0\nC  K\nC(2)  S\n")
    project.set({"corpus.dictionary": "words.dic"})
    configure(project, {"output": "ctc"} | net, steps=400, masks=0.02)
    assert_learns(project)


def test_the_seed_decides_the_weights(project):
    write_corpus(Path("corpus"))
    weights = []
    for seeds in ([0], [1, 0]):
        project.set({"models": {"m": TINY_MODEL}, "models.m.seeds": seeds})
        project.train("m")
        weights += [paths.checkpoint("m", seed, True).read_bytes() for seed in seeds]
    assert weights[0] == weights[2] != weights[1]


def test_training_stops_when_validation_no_longer_improves(project):
    write_corpus(Path("corpus"))
    configure(project, {}, steps=1000, validate_every=2, patience=3, learning_rate=1e-30)
    project.train("m")
    assert curve("step") == [2, 4, 6, 8]


def test_a_word_recogniser_needs_timings_for_sentences(project, refusal):
    write_sentences(Path("corpus"))
    configure(project, {})
    project.heschl("corpus")
    assert "Set the corpus's timings" in refusal("train", "m")


def test_a_stride_that_leaves_no_room_for_the_text_is_refused(project, refusal):
    write_sentences(Path("corpus"))
    table = Path("corpus/corpus.csv")
    table.write_text(table.read_text().replace("ab", "abababab"))
    configure(project, {"output": "ctc", "stride": 8})
    project.heschl("corpus")
    assert "more symbols than frames" in refusal("train", "m")


def test_words_that_were_never_trained_on_are_counted(project, refusal):
    write_corpus(Path("corpus"))
    table = Path("corpus/corpus.csv")
    table.write_text(table.read_text().replace("up0.wav,up", "up0.wav,new"))
    configure(project, {}, steps=2)
    assert project.train("m")["unseen_words"] == 0.25
    table.write_text(table.read_text().replace(",01,test", "x,01,test"))
    project.heschl("corpus")
    assert "never trained on" in refusal("train", "m")


def test_a_batch_that_processes_cannot_share_is_refused(project, refusal, monkeypatch):
    monkeypatch.setenv("HESCHL_PROCESSES", "2")
    configure(project, {}, batch=3)
    assert "multiple of 2 processes" in refusal("train", "m")


def test_audio_that_changed_after_indexing_is_refused(project, refusal):
    write_corpus(Path("corpus"))
    configure(project, {})
    project.heschl("corpus")
    Path("corpus/up2.wav").write_bytes(Path("corpus/up3.wav").read_bytes())
    assert "`heschl corpus` is stale: corpus has changed" in refusal("train", "m")
    paths.get_record_path("corpus").unlink()  # the index holds each clip's digest as well
    assert "other audio in up2.wav" in refusal("train", "m")


def test_batches_hold_similar_lengths_and_every_clip():
    rng = np.random.default_rng(0)
    lengths = rng.integers(100, 3000, 1001)
    batches = bucketed(lengths, 16, rng)
    assert set(np.concatenate(batches)) == set(range(1001))
    assert sum(16 * lengths[batch].max() for batch in batches) < 1.2 * lengths.sum()


def test_competitors_are_told_apart():
    forms = ["cat", "cab", "bat", "dog", "cap"]
    activation = torch.tensor([[0.9, 0.6, 0.2, 0.05, 0.4]] * 3)
    rows = competition([(0, activation, 0.0)], forms, rate=100)
    last = {row["kind"]: row["activation"] for row in rows if row["time"] == 0.03}
    assert last == pytest.approx({"target": 0.9, "cohort": 0.5, "rhyme": 0.2, "unrelated": 0.05})


@pytest.mark.slow
@pytest.mark.parametrize("output", ["localist", "ctc"])
def test_a_killed_run_resumes_to_the_same_bytes(project, output, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # CUDA's kernels are not repeatable
    (write_sentences if output == "ctc" else write_corpus)(Path("corpus"))
    net = {"output": output, "layers": [16, 16], "options": {"dropout": 0.2}}
    configure(project, net, steps=400, validate_every=30, masks=0.1)
    project.heschl("corpus")
    assert not subprocess.run(COMMAND, check=True, capture_output=True).stderr
    expected = TRAINED.read_bytes(), curve("val_loss")
    TRAINED.unlink()

    with subprocess.Popen(COMMAND) as process:
        while not list(paths.SCRATCH.glob("resume-*")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not TRAINED.exists()
    assert "Resuming" in subprocess.run(COMMAND, check=True, capture_output=True, text=True).stdout
    assert (TRAINED.read_bytes(), curve("val_loss")) == expected
    assert not list(paths.SCRATCH.glob("resume-*"))


@pytest.mark.slow
@pytest.mark.parametrize("output", ["localist", "ctc"])
def test_two_processes_train_the_same_network_as_one(project, output):
    (write_sentences if output == "ctc" else write_corpus)(Path("corpus"))
    configure(project, {"output": output}, steps=20, validate_every=10)
    project.heschl("corpus")
    results = []
    for count in "12":
        settings = {
            "HESCHL_PROCESSES": count,
            "CUDA_VISIBLE_DEVICES": "",
            "PET_LOCAL_ADDR": "localhost",
        }
        subprocess.run(COMMAND, check=True, env=os.environ | settings, timeout=120)
        results.append((read_tensors(TRAINED)[0], curve("train_loss")))
        TRAINED.unlink()
    torch.testing.assert_close(results[0], results[1], atol=1e-3, rtol=0)
