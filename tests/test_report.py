"""Statistics, contrasts and the report, on a simulated study whose names are hostile."""

import contextlib
import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from builders import CHANNELS, NO_AUDIO, TINY_MODEL, Project, write_corpus, write_study
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy import stats

from heschl.core import paths
from heschl.formats.sections import write_section

HTML, FORMULA = "<img src=x onerror=alert(1)>$^$", "=1+1"
STIMULUS = "=SUM(A1)&lt;b&gt;"
LISTENERS = [f"0{n}" for n in range(1, 8)]
FIGURES = Path("metrics/figures/trf")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The baseline is noise, and `true` drives the responses."""
    folder = tmp_path_factory.mktemp("report")
    write_study(folder, noise=3, listeners=LISTENERS, word="burst")
    write_corpus(folder / "corpus")
    rng = np.random.default_rng(0)
    (folder / "noise").mkdir()
    for name in "ab":
        np.save(folder / f"noise/{name}.npy", rng.normal(size=3000))
    for path in (folder / "study").rglob("*_events.tsv"):
        events = pd.read_csv(path, sep="\t").assign(stim_file=[f"{STIMULUS}.wav", "b.wav"])
        events.assign(**{HTML: [1, 2], FORMULA: [3, 1]}).to_csv(path, sep="\t", index=False)
    for path in list(folder.rglob("a.*")):
        path.rename(path.with_stem(STIMULUS))
    own = NO_AUDIO["arrays"]["baseline"]
    with contextlib.chdir(folder):
        project = Project(folder)
        project.set(
            {
                "acoustics": {},
                "arrays": {"baseline": own | {"path": "noise"}, "true": own},
                "annotations": {"said": {"level": "words", "columns": [HTML, FORMULA]}},
                "models": {"m": TINY_MODEL | {"seeds": [0, 1], "net": {"layers": [8, 8]}}},
                "regions": {"front": "F*"},
                "contrasts": {"better": {"first": "true", "second": "m", "score": "rho_cv"}},
                "partitions": {"both": {"first": "true", "second": "baseline"}},
            }
        )
        project.scores()
        project.heschl("report")
    return project


@pytest.fixture
def project(made, monkeypatch):
    monkeypatch.chdir(made.folder)
    return made


def metrics(name):
    return json.loads(Path(f"metrics/{name}.json").read_text())


def by_listener(score):
    table = pd.read_csv("metrics/listeners.csv", dtype={"predictor": str})
    return table.pivot(index="listener", columns="predictor", values=score)


def test_scores_equal_scipys_statistics_of_the_listeners(project):
    scores, unique = metrics("scores"), by_listener("unique_rho").drop(columns="baseline")
    assert list(scores["true"]) == ["rho_cv", "delta_rho", "unique_rho", "ci_low", "ci_high", "p"]
    signs = 1 - 2 * (np.arange(128)[:, None] >> np.arange(7) & 1)
    t = np.nan_to_num(stats.ttest_1samp(signs[..., None] * unique.to_numpy(), 0, axis=1).statistic)
    for i, name in enumerate(unique):
        low, high = stats.t.interval(0.95, 6, unique[name].mean(), unique[name].sem())
        p = np.mean(t.max(1) >= t[0, i] - 1e-6)
        found = [scores[name][key] for key in ("unique_rho", "ci_low", "ci_high", "p")]
        assert found == pytest.approx([unique[name].mean(), low, high, p], abs=1e-6)
    assert scores["true"]["p"] < 0.05 < metrics("contrasts")["shifted"]["true"]["shifted_p"]
    assert metrics("regions")["sensors"]["front"]["true"]["p"] < 0.05


def test_contrasts_pool_seeds_and_layers(project):
    contrasts, unique, rho = metrics("contrasts"), by_listener("unique_rho"), by_listener("rho_cv")
    trained, twin = (unique.filter(regex=f"^{m}_seed._layer2") for m in ("m", "m_untrained"))
    assert trained.shape == twin.shape == (7, 2)
    found = contrasts["twins"]["m_layer2_magnitude_change"]["difference"]
    assert found == pytest.approx(trained.mean(axis=None) - twin.mean(axis=None), abs=1e-6)
    gain = rho["true"].mean() - rho.filter(regex="^m_seed").mean(axis=None)
    assert contrasts["named"]["better"]["difference"] == pytest.approx(gain, abs=1e-6)
    parts = contrasts["partitions"]["both"]
    assert parts["only true"]["variance"] > 10 * abs(parts["only baseline"]["variance"])
    layers = np.transpose([unique.filter(regex=f"^m_seed._layer{n}").mean(axis=1) for n in (1, 2)])
    own = [layers[i, np.delete(layers, i, 0).mean(0).argmax()] for i in range(7)]
    best = contrasts["best_layers"]["m"]["magnitude_change"]["unique_rho"]
    assert best == pytest.approx(np.mean(own), abs=1e-6)


def test_maps_and_trfs_find_the_planted_response(project):
    points = pd.read_csv(FIGURES / "map-sensors.csv", dtype={"predictor": str}).set_index(
        "predictor"
    )
    assert sorted(points["point"]["true"][points["p"]["true"] < 0.05]) == sorted(CHANNELS)
    assert points["p"]["said"].min() > 0.05
    trf = pd.read_csv(FIGURES / "trf-true.csv").groupby("lag").agg({"weight": "mean", "p": "min"})
    assert trf["weight"].idxmax() == pytest.approx(0.12)
    assert trf["p"][trf["weight"].idxmax()] < 0.05 < trf["p"].iloc[0]


def test_a_rerun_changes_no_byte(project):
    before = paths.REPORT.read_bytes()
    project.heschl("compare")
    project.heschl("report")
    assert paths.REPORT.read_bytes() == before


def test_an_unknown_side_of_a_contrast_is_named(project, refusal):
    project.set({"contrasts.better.first": "ture"})
    message = refusal("compare")
    project.set({"contrasts.better.first": "true"})
    assert (
        "contrasts.better.first is 'ture', which is no predictor. Did you mean 'true'?" in message
    )


def test_no_table_holds_a_formula(project):
    cells = {
        cell
        for path in Path("metrics").rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    assert f"'{STIMULUS}.wav" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_names_stay_text_in_figures_and_tables(tmp_path):
    with write_section(tmp_path / "section", "Title", simulated=False) as section:
        (figure := Figure()).suptitle(HTML)
        section.figure("figure", figure, "Caption")
        section.data("table", pd.DataFrame({"name": [FORMULA, " -a", "b"], "value": [-1, 0, 1]}))
    assert HTML in ElementTree.parse(tmp_path / "section/figure.svg").getroot().itertext()
    lines = (tmp_path / "section/table.csv").read_text().splitlines()
    assert lines[1:] == ["'=1+1,-1,recorded", "' -a,0,recorded", "b,1,recorded"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the path")
def test_the_page_in_a_browser(project):
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, requests, faults = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(address := paths.REPORT.absolute().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert faults == []
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(list(FIGURES.glob("*.svg"))) > 10
        assert min(widths) > 100

        text = page.inner_text("body")
        assert HTML in text
        assert STIMULUS in text
        assert '"beyond this baseline"' in text
        assert "lags from -100 to 300 ms" in text
        assert "all 128 sign flips" in text
        page.get_by_role("link", name="m_seed1_layer2_magnitude_change").first.click()
        assert "models/m/seed1-trained.safetensors" in page.inner_text(":target")
        assert f"numpy {np.__version__}" in page.inner_text(":target")
