"""Validating the networks in the settings without running them, and naming their predictors."""

from dataclasses import dataclass

from heschl.core import paths
from heschl.core.errors import InputError, Problems, require_extra
from heschl.core.names import ANALYSES, DEFAULT_CORPUS, NONCAUSAL, TWIN
from heschl.core.params import Params
from heschl.corpus.settings import CorpusSettings
from heschl.extract.settings import HubSettings, LayerSettings, LocalSettings, PretrainedSettings
from heschl.extract.state_settings import GMM, GmmSettings, state_settings
from heschl.nets.settings import NetSettings
from heschl.pretrained import hub

_GMM_UNIT_COUNT = 42  # its phones, silence and noises
_GMM_LAYERS = ("likelihoods", "posteriors")


@dataclass(frozen=True)
class NetworkOutline:
    """What `extract` will produce for one entry of the settings."""

    feature_count: int  # of its widest predictor
    layer_numbers: range  # all that the network has
    predictor_names: list[str]
    group_names: list[str]  # of means over seeds or over a whole network, which contrasts may name


def outline_networks(params: Params, problems: Problems) -> dict[str, NetworkOutline | None]:
    """Return the outline of each network by its name; None for one that added to `problems`."""
    outlines: dict[str, NetworkOutline | None] = {}
    for section in ("models", "pretrained", "pretrained_local", GMM):
        for name in params.names(section):
            outlines[name] = None
            with problems:
                if section == "models":
                    outlines[name] = _outline_model(params, name)
                elif section == GMM:
                    outlines[name] = _outline_gmm(params, name)
                else:
                    outlines[name] = _outline_pretrained(params, section, name)
    for key in [f"{section}.{name}" for section in ANALYSES for name in params.names(section)]:
        states = state_settings(params, key)
        with problems:
            if states.source == GMM:
                require_extra("pocketsphinx", "align")
            elif (outline := outlines.get(states.source)) and states.layer is not None:
                _validate_layers([states.layer], outline.layer_numbers, f"{key}.states.layer")
    return outlines


def _outline_model(params: Params, name: str) -> NetworkOutline:
    key = f"models.{name}"
    net = params.section(f"{key}.net", NetSettings)
    _validate_corpus(params, params.value(f"{key}.corpus"))
    suffixes = [""]
    if ":" in net.architecture or net.options:
        from heschl.nets.recogniser import create_encoder  # imports torch

        create_encoder(net)
        suffixes.append(NONCAUSAL)  # only extraction measures the look-ahead
    seeds = params.value(f"{key}.seeds")
    seed_suffixes = [f"_seed{seed}" for seed in seeds] if len(seeds) > 1 else [""]
    settings = params.section(f"{key}.extract", LayerSettings)
    layer_numbers = range(1, len(net.layers) + 1)
    return _create_outline(name, settings, max(net.layers), layer_numbers, seed_suffixes, suffixes)


def _validate_corpus(params: Params, name: str) -> None:
    key = "corpus" if name == DEFAULT_CORPUS else f"corpora.{name}"
    settings = params.section(key, CorpusSettings)
    if settings.root != paths.DEMO_SPEECH:  # which a stage of its own writes
        from heschl.corpus.stage import list_entries

        list_entries(settings, key)


def _outline_pretrained(params: Params, section: str, name: str) -> NetworkOutline:
    key = f"{section}.{name}"
    settings: PretrainedSettings
    if section == "pretrained":
        settings = params.section(key, HubSettings)
        config_path = hub.fetch_config(settings.name, settings.revision, key)
    else:
        settings = params.section(key, LocalSettings)
        config_path = settings.path / hub.CONFIG_NAME
    layer_count, unit_count = hub.read_layer_sizes(config_path, key)
    require_extra("transformers", "pretrained")
    layer_numbers = range(layer_count + 1)  # layer 0 is the Transformer's input
    _validate_layers(settings.layers or [], layer_numbers, f"{key}.layers")
    suffix = NONCAUSAL if settings.context == "full" else ""
    return _create_outline(name, settings, unit_count, layer_numbers, [""], [suffix])


def _outline_gmm(params: Params, name: str) -> NetworkOutline:
    settings = params.section(f"{GMM}.{name}", GmmSettings)
    require_extra("pocketsphinx", "align")
    names = [f"{name}_{layer}_{kind}" for layer in _GMM_LAYERS for kind in settings.reductions]
    return NetworkOutline(_count_features(settings, _GMM_UNIT_COUNT), range(0), names, [])


def _validate_layers(layers: list[int], valid_numbers: range, key: str) -> None:
    for layer in layers:
        if layer not in valid_numbers:
            raise InputError(
                f"{key} has {layer}, but the network has no layer{layer}. "
                f"Choose from {valid_numbers[0]} to {valid_numbers[-1]}."
            )


def _create_outline(
    name: str,
    settings: LayerSettings,
    unit_count: int,
    layer_numbers: range,
    seed_suffixes: list[str],
    causality_suffixes: list[str],
) -> NetworkOutline:
    networks = [name, name + TWIN] if settings.untrained_twin else [name]
    endings = [
        f"_layer{layer}_{reduction}{suffix}"
        for layer in settings.layers or layer_numbers
        for reduction in settings.reductions
        for suffix in causality_suffixes
    ]
    return NetworkOutline(
        _count_features(settings, unit_count),
        layer_numbers,
        [network + seed + end for network in networks for seed in seed_suffixes for end in endings],
        [network + ending for network in networks for ending in ["", *endings]],
    )


def _count_features(settings: LayerSettings | GmmSettings, unit_count: int) -> int:
    counts = {
        "magnitude_change": 2,
        "kmeans": 2 * min(settings.clusters, unit_count),
        "none": unit_count,
    }
    component_count = min(settings.components, unit_count)
    return max(counts.get(reduction, component_count) for reduction in settings.reductions)
