"""`heschl check` finds the mistakes in params.yaml that would otherwise stop a late stage."""

from pathlib import Path

import pytest
from builders import TINY_MODEL, write_corpus, write_encoder, write_study

from heschl.check.networks import outline_networks
from heschl.core import paths
from heschl.core.errors import Problems
from heschl.core.params import Params
from heschl.formats.features import open_features
from heschl.formats.soundtracks import open_soundtracks

LOCAL = {"path": "tiny", "context": "full"}
LAYER = "m_layer1_magnitude_change"


@pytest.fixture
def networks(project):
    write_study(project.folder, listeners=["01"])
    write_corpus(Path("corpus"))
    write_encoder(Path("tiny"))
    project.set({"models": {"m": TINY_MODEL}, "pretrained_local": {"local": LOCAL}})
    return project


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"contrasts.c": {"first": "basline", "second": "m"}}, "Did you mean 'baseline'?"),
        ({"contrasts.c": {"first": "m", "second": "m_layer2_pca"}}, "c.second is 'm_layer2_pca'"),
        ({"partitions.p": {"first": "m", "second": LAYER}}, "partitions.p.first is 'm'"),
        (
            {"partitions.p": {"first": LAYER, "second": "local_layer1_magnitude_change"}},
            "p.second is 'local_layer1_magnitude_change', which is no predictor",
        ),
        ({"pretrained_local.local.layers": [1, 3]}, "local.layers has 3"),
        ({"pretrained_local.local.path": "tinny"}, "config.json cannot be read"),
        ({"pretrained.w": {"name": "not a/hub/name"}}, "pretrained.w.name is 'not a/hub/name'"),
        ({"rsa.a": {"states": {"source": "m", "layer": 2}}}, "rsa.a.states.layer has 2"),
        ({"models.m.net.options": {"dropuot": 0.1}}, "Did you mean 'dropout'?"),
        ({"models.m.net.architecture": "absent.net:Net"}, "Put it in src/custom"),
        ({"corpus.root": "corpse"}, "corpus.root is corpse"),
        ({"study.root": "~/study"}, "study.root is '~/study'. DVC does not expand ~"),
        ({"pretrained_local.local.path": "~/tiny"}, "DVC does not expand ~"),
    ],
)
def test_check_names_the_mistake(networks, refusal, changes, message):
    networks.set(changes)
    assert message in refusal("check")


def test_predicted_names_are_those_that_extraction_writes(networks, capsys):
    networks.set({"models.m.seeds": [0, 3], "models.m.extract.reductions": ["random", "none"]})
    networks.set({"gmm.g": {"components": 1}})
    networks.set({"pretrained_local.causal": {"path": "tiny", "window": 1, "stride": 1}})
    networks.set({"contrasts.c": {"first": "m_layer1_random", "second": "local_untrained"}})
    networks.heschl("check")
    assert "No problems found" in capsys.readouterr().out
    networks.heschl("data")
    networks.train("m")
    for source, outline in outline_networks(Params(), Problems()).items():
        networks.heschl("extract", source)
        with (
            open_soundtracks(paths.SOUNDTRACKS) as study,
            open_features(paths.features(source), study.digest) as features,
        ):
            assert sorted(item.name for item in features.sets) == sorted(outline.predictor_names)
            assert max(len(item.columns) for item in features.sets) == outline.feature_count


def create_merge_bomb():
    levels = [f"&m{i + 1} {{<<: [{', '.join([f'*m{i}'] * 10)}]}}" for i in range(9)]
    return f"[&m0 {{a: 1}}, {', '.join(levels)}]"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2027-13-01", "line 2: extra.key is 2027-13-01"),
        ("2027-01-01 25:00:00", "invalid timestamp"),
        ("!!int one", "invalid int"),
        ("{a: " * 1000 + "1" + "}" * 1000, "levels deep"),
        ("&loop [*loop]", "levels deep"),
        (create_merge_bomb(), "aliases are expanded"),
        ("x" * 600_000, "the limit is 500,000"),
        ("{[{a: 1}]: 1}", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_unusable_yaml_gets_one_message(project, refusal, value, message):
    path = Path("params.yaml")
    path.write_text(f"extra:\n  key: {value}\n{path.read_text()}")
    assert message in refusal("check")
