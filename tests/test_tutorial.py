"""The tutorial's commands and settings, with a small study and tiny models for the demo's."""

import json

import pytest
from builders import TINY_MODEL
from ruamel.yaml import YAML
from test_docs import blocks
from test_dvc import committed  # noqa: F401

pytestmark = pytest.mark.slow


def test_the_tutorial(committed):  # noqa: F811
    first, sweep, branch = (block.splitlines() for block in blocks("tutorial.md", "sh"))
    committed.set({"models": {"lstm": TINY_MODEL}})
    for command in first:
        committed.run(command)
    assert "Trained minus untrained".lower() in committed.read("metrics/report.html").decode()

    table = [committed.run(command) for command in sweep][-1]
    assert "0.4" in table
    assert "Failed" not in table
    (_, main) = json.loads(committed.run("dvc exp show --json"))
    results = [
        each["revs"][0]["data"]["metrics"]["metrics/scores.json"] for each in main["experiments"]
    ]
    assert len({result["data"]["baseline"]["rho_cv"] for result in results}) == 2

    added = YAML(typ="safe").load(*blocks("tutorial.md", "yaml"))
    committed.set({"models.gru": added["models"]["gru"], "contrasts": added["contrasts"]})
    committed.set({"models.gru.train.steps": 2})
    assert "gru_over_lstm" in [committed.run(command) for command in branch][-1]
