"""`dvc.yaml` must declare all the code, settings and files that each stage uses, and no more."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from builders import NO_AUDIO, ROOT, TINY_MODEL, write_corpus, write_encoder, write_study
from rsa_simulation import write_words
from ruamel.yaml import YAML

from heschl import cli
from heschl.core import paths
from heschl.core.names import KEY_PLACEHOLDER, SECTIONS
from heschl.core.params import Params
from heschl.extract import pretrained
from heschl.formats.hdf5 import Format
from heschl.pretrained import hub
from heschl.provenance.fingerprints import ENTRY_MODULES

STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
PAIR = {"first": "own", "second": "said"}
ANALYSIS = {"states": {"source": "code", "duration": 0.06}, "permutations": 19, "sweep": []}
# One entry in each section that a stage loops over.
ENTRIES = {
    "acoustics.baseline.bands": 1,
    "annotations": {"said": {"level": "words"}},
    "arrays": {"own": NO_AUDIO["arrays"]["baseline"]},
    "corpora": {"more": {"root": "corpus"}},
    "gmm": {"g": {"components": 1}},
    "linked": {"mirror": {"root": "study"}},
    "models": {"m": TINY_MODEL},
    "partitions": {"pair": PAIR},
    "pretrained": {"far": {"name": "hub/far", "context": "full", "layers": [1]}},
    "pretrained_local": {"near": {"path": "hub/tiny", "context": "full", "layers": [1]}},
    "source_spaces": {"volume": {"spacing": 30}},
}
ANALYSES = {"rsa": {"a": ANALYSIS}, "rsa_sources": {"s": ANALYSIS | {"space": "volume"}}}


def filled(project, name):
    """A stage as DVC reads it for its first entry."""
    stage = STAGES[name]
    text, values = json.dumps(stage.get("do", stage)), {}
    if "foreach" in stage:
        values["key"], item = next(iter(project.params[stage["foreach"][2:-1]].items()))
        values |= {f"item.{key}": value for key, value in item.items()}
    for section in ("study", "corpus", "simulate"):
        values |= {f"{section}.{key}": value for key, value in project.params[section].items()}
    for key, value in values.items():
        text = text.replace(f"${{{key}}}", str(value))
    return json.loads(text.replace(KEY_PLACEHOLDER, values.get("key", "")))


def outputs(stage):
    declared = [item for kind in ("outs", "metrics") for item in stage.get(kind, [])]
    return [item if isinstance(item, str) else next(iter(item)) for item in declared]


def arguments(stage):
    return stage["cmd"].removeprefix("python src/run.py ").split()


@pytest.fixture(autouse=True)
def local_hub(monkeypatch):
    monkeypatch.setattr(hub, "fetch_config", lambda *_: Path("hub/tiny/config.json"))


@pytest.mark.parametrize("name", [name for name in STAGES if name not in ("code", "architecture")])
def test_a_stage_follows_the_digests_of_the_code_that_it_runs(project, monkeypatch, name):
    project.set(ENTRIES | ANALYSES | {"arrays.code": NO_AUDIO["arrays"]["baseline"]})
    stage, started = filled(project, name), []

    def stop(module):
        started.append(module.removeprefix("heschl."))
        raise InterruptedError

    monkeypatch.setattr(cli, "import_module", stop)
    with pytest.raises(InterruptedError):
        project.heschl(*arguments(stage))
    followed = [Path(dep).stem for dep in stage["deps"] if Path(dep).parent == paths.CODE]
    assert [ENTRY_MODULES[each][0] for each in followed] == started
    assert not [dep for dep in stage["deps"] if dep.startswith("src/heschl")]


def test_every_list_of_digests_is_followed(project):
    project.heschl("code")
    deps = {
        Path(dep) for stage in STAGES.values() for dep in stage.get("do", stage).get("deps", [])
    }
    assert set(paths.CODE.iterdir()) == {dep for dep in deps if dep.parent == paths.CODE}


@pytest.mark.parametrize(
    ("file", "users"),
    [
        ("rsa/glm.py", {"rsa"}),
        ("gmm/likelihoods.py", {"extract-gmm", "states"}),
        ("report/page.html", {"report"}),
        ("nets/architectures/gru.py", set()),
        ("compare/stage.py", {"compare"}),
    ],
)
def test_a_file_is_listed_for_the_stages_that_use_it(project, file, users):
    project.heschl("code")
    assert {p.stem for p in paths.CODE.iterdir() if file in json.loads(p.read_bytes())} == users


@pytest.mark.parametrize("kind", ["extract", "align", "trf"])
def test_every_section_of_sources_has_its_stages(kind):
    loops = [stage["foreach"] for name, stage in STAGES.items() if name.split("-")[0] == kind]
    assert sorted(loops) == sorted(f"${{{section}}}" for section in SECTIONS)


def test_no_trf_setting_reaches_rsa(project):
    project.set(ENTRIES | ANALYSES)
    changed, reached = set(), set()
    for name in STAGES:  # each comes after those that it depends on
        stage = filled(project, name)
        fed = any(out.is_relative_to(dep) for dep in stage.get("deps", []) for out in changed)
        if fed or any(key.split(".")[0] == "trf" for key in stage.get("params", [])):
            changed |= set(map(Path, outputs(stage)))
            reached.add(name.split("-")[0])
    assert reached == {"trf", "partition", "map", "compare", "report"}


@pytest.mark.slow
def test_params_and_files_are_those_that_the_stage_reads_and_writes(project, monkeypatch):
    write_study(project.folder, listeners=["01"], word="burst")
    write_corpus(Path("corpus"))
    write_encoder(Path("hub/tiny"))
    project.set(ENTRIES | {"simulate.stimuli": "corpus", "simulate.listeners": 1})
    project.set({"trf.tmin": 0, "trf.tmax": 0.15, "trf.shifts": 0})
    load = pretrained.load_encoder
    monkeypatch.setattr(pretrained, "load_encoder", lambda _, *rest: load("hub/tiny", *rest))
    keys, files, value, open_file = set(), set(), Params.value, Format.open
    monkeypatch.setattr(Params, "value", lambda self, key: keys.add(key) or value(self, key))
    monkeypatch.setattr(Format, "open", lambda self, path: files.add(path) or open_file(self, path))
    # The command checks all the settings, and only then imports its stage.
    monkeypatch.setattr(cli, "import_module", lambda name: keys.clear() or import_module(name))

    def everything():
        return {path for path in Path().rglob("*") if path.is_file()}

    def outside(found, places):
        inside = [Path(place).absolute() for place in [*places, paths.SCRATCH]]
        return [path for path in found if not any(map(path.absolute().is_relative_to, inside))]

    for name in [name for name in STAGES if name != "unpack"]:  # which test_dvc.py runs
        project.set({"study.root": "data/demo/study" if name == "simulate" else "study"})
        if name == "epochs":  # RSA needs many words
            for folder in ("study", "arrays"):
                shutil.rmtree(folder)
            write_words(project, audio=True)
            unused_sections = {"partitions", *SECTIONS} - {"arrays"}
            project.set(ANALYSES | {section: {} for section in unused_sections})
            project.scores()  # the earlier stages' outputs are stale for this study
        stage, before = filled(project, name), everything()
        files.clear()
        project.heschl(*arguments(stage))
        followed = set(stage.get("params", []))
        inside = {key for key in keys if key.rpartition(".")[0] in followed}
        assert name == "code" or keys - inside == followed, name  # `code` always runs
        assert outside(files, stage.get("deps", [])) == [], name

        outs = outputs(stage)
        assert [out for out in outs if not Path(out).exists()] == [], name
        assert outside(everything() - before, outs) == [], name
