"""The docs' examples, run on small stand-ins for their data."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from builders import ROOT, TINY_MODEL, write_corpus, write_study
from ruamel.yaml import YAML

from heschl.core import paths


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


RECIPES = [r for r in map(YAML(typ="safe").load, blocks("models.md", "yaml")) if "models" in r]


def write_layout(root, layout):
    rng = np.random.default_rng(0)
    for speaker in range(4):
        name = f"{speaker}-1-0000"
        audio, texts = {
            "words": (f"{speaker}/CAT.wav", {}),
            "librispeech": (
                f"train/{speaker}/1/{name}.flac",
                {f"train/{speaker}/1/{speaker}-1.trans.txt": f"{name} A CAT"},
            ),
            "sphinx": (
                f"wav/{speaker}/{name}.wav",
                {
                    f"etc/{speaker}_train.fileids": f"{speaker}/{name}",
                    f"etc/{speaker}_train.transcription": f"<s> A CAT </s> ({name})",
                },
            ),
        }[layout]
        for path in (audio, *texts):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / audio, rng.uniform(-0.3, 0.3, 16000), 22050)
        for path, text in texts.items():
            (root / path).write_text(text)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: next(iter(recipe["models"])))
def test_a_recipe_trains_and_gives_features(project, recipe):
    ((corpus, layout),), (model,) = recipe["corpora"].items(), recipe["models"]
    write_layout(Path("corpus"), layout["format"])
    write_study(project.folder, listeners=["01"])
    project.set(recipe | {f"corpora.{corpus}.root": "corpus"})
    project.set({f"models.{model}.train.steps": 2, f"models.{model}.train.batch": 2})
    assert np.isfinite(project.train(model)["loss"])
    for command in (["data"], ["extract", model], ["align", model]):
        project.heschl(*command)
    assert paths.predictors(model).exists()


def test_the_users_own_network_gives_scores(project, monkeypatch):
    Path("code").mkdir()
    Path("code/elman.py").write_text(*blocks("models.md", "python"))
    monkeypatch.syspath_prepend(Path("code").absolute())
    write_corpus(Path("corpus"))
    write_study(project.folder, listeners=["01"])
    project.set({"models": {"m": TINY_MODEL}, "models.m.net.architecture": "elman:Elman"})
    project.set({"acoustics.baseline.bands": 1})
    assert project.scores()["m_layer1_magnitude_change"]["rho_cv"] > 0.2


def test_the_python_example_finds_its_planted_lag():
    names = {}
    exec(blocks("python.md", "python")[1], names)
    fit = names["fit"]
    assert fit.lags[fit.weights[0, :, 0, 0].argmax()] == pytest.approx(0.1)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
def test_links_lead_to_a_file_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors
