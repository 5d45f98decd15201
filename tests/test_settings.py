from pathlib import Path

import pytest
from builders import NO_AUDIO, ROOT, TINY_MODEL

from heschl import project as project_file
from heschl.extract.state_settings import StateSettings
from heschl.trf.settings import TrfSettings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trf.tmaxx": 1}, "trf.tmaxx is not a setting. Did you mean 'tmax'?"),
        ({"trff": {}}, "trff is not a setting. Did you mean 'trf'?"),
        ({"models": {"m": TINY_MODEL}, "models.m.train.step": 1}, "Did you mean 'steps'?"),
        ({"models": {"m": TINY_MODEL}, "models.m.nett": {}}, "Did you mean 'net'?"),
        ({"models": {"m": TINY_MODEL}, "models.m.net.architecture": "lsmt"}, "mean 'lstm'?"),
        ({"models": {"m": TINY_MODEL}, "models.m.corpus": "other"}, "m.corpus is 'other'"),
        ({"models": {"m": TINY_MODEL}, "models.m.seeds": [1, 1]}, "m.seeds is [1, 1]"),
        ({"models": {"m": TINY_MODEL}, "models.m.extract.layers": [2]}, "Choose from 1 to 1"),
        ({"pretrained": {"w": {"name": "."}}}, "under pretrained_local"),
        ({"corpus.dictionary": "../words.dic"}, "inside the corpus's root"),
        ({"trf.tmax": 2.5}, "trf.tmax is 2.5. It should be less than or equal to 2."),
        ({"trf.tmax": 0.01}, "trf.tmax is 0.01"),
        ({"trf.tmax": "0,8"}, "trf.tmax is '0,8'. It should be a valid number."),
        ({"trf.tmin": 0.1}, "trf.tmin is 0.1"),
        ({"trf.tmin": -0.6}, "trf.tmin is -0.6"),
        ({"trf.folds": 1}, "trf.folds is 1"),
        ({"trf.folds": 21}, "trf.folds is 21"),
        ({"trf.lambdas": [1, -1]}, "trf.lambdas.1 is -1"),
        ({"study.rate": 5}, "study.rate is 5"),
        ({"study.rate": 2001}, "study.rate is 2001"),
        ({"study.rate": 20}, "lowpass is 20 Hz, above half the rate"),
        ({"study.listeners": [1]}, "Put each label in quotes"),
        ({"study.audio": "../sounds/{}"}, "inside study.root"),
        ({"study.audio": None}, "acoustics needs audio"),
        ({"study.root": "nowhere"}, "study.root is nowhere, which is not a folder"),
        ({"models": {"v1.2": TINY_MODEL}}, "models.v1.2 cannot be a name"),
        ({"models": {"Baseline": TINY_MODEL}}, "clashes with acoustics.baseline"),
        ({"rsa": {"a": {"states": {}}}, "rsa_sources": {"A": {}}}, "clashes with rsa.a"),
        ({"rsa_sources": {"a": {"states": {}, "space": "no"}}}, "no 'no' in source_spaces"),
        ({"models": None}, "models is None"),
        ({"acoustics": {}}, "has no baseline"),
        (NO_AUDIO | {"arrays.baseline": {"path": "a", "rate": 1}}, "baseline.silence is missing"),
    ],
)
def test_a_mistake_anywhere_stops_the_first_stage(project, refusal, changes, message):
    project.set(changes)
    assert message in refusal("data")


def test_an_unknown_source_is_named(project, refusal):
    assert "no 'basline'" in refusal("trf", "basline")
    assert "no 'baseline' in models" in refusal("train", "baseline")


def test_a_repeated_key_is_refused(project, refusal):
    Path("params.yaml").write_text(Path("params.yaml").read_text() + "models: {}\n")
    assert "duplicate key" in refusal("data")


def test_the_shipped_settings_are_the_defaults(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert project_file.load().section("trf", TrfSettings) == TrfSettings()


KINDS = project_file.SINGLE | project_file.MODEL | project_file.ENTRIES | {"states": StateSettings}


@pytest.mark.parametrize("section", KINDS)
def test_every_setting_is_documented(section):
    own = section in ("epochs", "gmm", "rsa", "rsa_sources", "states")
    page = (ROOT / "docs" / ("rsa.md" if own else "settings.md")).read_text(encoding="utf-8")
    assert [name for name in KINDS[section].model_fields if f"| `{name}` |" not in page] == []
