"""A pretrained model's configuration and revision, without loading transformers or its weights."""

import json
from pathlib import Path

from heschl.core.errors import InputError, require_extra

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm", "whisper")
CONFIG_NAME = "config.json"


def fetch_config(name: str, revision: str | None, key: str, offline: bool = False) -> Path:
    """Return the path of the hub model's configuration. `key` is its entry in the settings."""
    hub = require_extra("huggingface_hub", "pretrained")
    try:
        # Without a connection, the hub's client falls back to its cache.
        return Path(
            hub.hf_hub_download(name, CONFIG_NAME, revision=revision, local_files_only=offline)
        )
    except Exception as error:  # the client's errors have no common base class
        at_revision = f" at revision {revision!r}" if revision else ""
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{key}.name is {name!r}, which cannot be loaded from the hub{at_revision} "
            f"({reason}). Correct the name or the revision, or check the connection."
        ) from None


def resolve_commit(name: str, revision: str | None, key: str, offline: bool) -> str | None:
    """Return the commit that `revision` points to; None if `offline` and it is not in the cache."""
    try:
        return fetch_config(name, revision, key, offline).parent.name  # the cache's directory name
    except InputError:
        if offline:
            return None
        raise


def read_layer_sizes(config_path: Path, key: str) -> tuple[int, int]:
    """Return the encoder's number of Transformer layers and of units in each."""
    try:
        config = json.loads(config_path.read_bytes())
        if (model_type := config["model_type"]) == "whisper":
            return config["encoder_layers"], config["d_model"]
        if model_type in MODEL_TYPES:
            return config["num_hidden_layers"], config["hidden_size"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{key}: {config_path} cannot be read ({error!r}). "
            "Name a model as transformers' save_pretrained writes it."
        ) from None
    raise InputError(f"{key} is a {model_type} model. Name a model of {', '.join(MODEL_TYPES)}.")
