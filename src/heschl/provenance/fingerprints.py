"""Stage `code`: small files that stand for the dependencies that DVC cannot hash itself.

These are each stage's source files and library versions, the revisions of hub models, and input
files behind linked directories or in nested DVC projects. The stage always runs. A later stage
depends on its own fingerprints, so a change reruns exactly what used the changed thing.
"""

from pathlib import Path
from typing import Any

from heschl.core import code, paths
from heschl.core.digests import hash_files, list_files
from heschl.core.files import atomic, write_json
from heschl.core.params import Params
from heschl.extract.settings import HubSettings
from heschl.pretrained.hub import resolve_commit
from heschl.provenance.stages import Stage, list_stages
from heschl.train import fingerprint

_BLOCKS = "nets.blocks"  # used by architectures, which are imported by name
ENTRY_MODULES = {
    "align": ["align.stage"],
    "ceiling": ["ceiling.stage"],
    "compare": ["compare.stage"],
    "corpus": ["corpus.stage"],
    "data": ["data.stage"],
    "epochs": ["epochs.stage"],
    "extract": ["extract.network", _BLOCKS],
    "extract-acoustics": ["extract.acoustic"],
    "extract-annotations": ["extract.annotations"],
    "extract-arrays": ["extract.arrays"],
    "extract-gmm": ["extract.gmm"],
    "extract-pretrained": ["extract.pretrained"],
    "link": ["link.stage"],
    "localise": ["localise.stage"],
    "map": ["maps.stage"],
    "partition": ["trf.partition"],
    "report": ["report.stage"],
    "rsa": ["rsa.stage"],
    "simulate": ["simulate.stage"],
    "states": ["extract.states", _BLOCKS],
    "train": ["train.stage", _BLOCKS],
    "trf": ["trf.stage"],
    "unpack": ["demo.unpack"],
}
# A trained network stays a valid network under another library version, and can take days to train.
_VERSION_INDEPENDENT = ("unpack", "corpus", "train")
_WRITTEN_DIRECTORIES = (paths.CODE, paths.INPUTS, paths.REVISIONS)


def is_fingerprint(path: str) -> bool:
    return Path(path).parent in (*_WRITTEN_DIRECTORIES, paths.ARCHITECTURES)


def compute_fingerprint(path: Path, params: Params, stages: list[Stage], offline: bool) -> Any:
    """Return the content that the fingerprint at `path` should have now, or None if unknown.

    With `offline`, a hub model's revision is looked up in the local cache alone.
    """
    name = path.stem
    if path.parent == paths.CODE:
        modules = [f"heschl.{module}" for module in ENTRY_MODULES[name]]
        versions = {} if name in _VERSION_INDEPENDENT else code.get_library_versions(*modules)
        return code.compute_file_digests(*modules) | versions
    stage = next((stage for stage in stages if path.as_posix() in stage.inputs), None)
    if stage is None:  # an entry that the settings no longer have
        return None
    if path.parent == paths.ARCHITECTURES:
        return fingerprint.compute_fingerprint(params, name)
    if path.parent == paths.REVISIONS:
        settings = params.section(f"pretrained.{name}", HubSettings)
        commit = resolve_commit(settings.name, settings.revision, f"pretrained.{name}", offline)
        return {"commit": commit} if commit else None
    digests = []
    for root in (Path(item) for item in stage.inputs if not is_fingerprint(item)):
        if hidden_files := [file for file in list_files(root) if file.is_hidden_from_dvc]:
            digests.append(hash_files(root, hidden_files))
    return {"hidden_files": digests}


def run(params: Params) -> None:
    stages = list_stages(params)
    fingerprint_paths = {Path(path) for stage in stages for path in stage.inputs}
    fingerprint_paths |= {paths.CODE / f"{name}.json" for name in ENTRY_MODULES}
    for directory in _WRITTEN_DIRECTORIES:
        with atomic(directory) as temporary_directory:
            temporary_directory.mkdir()
            for path in sorted(path for path in fingerprint_paths if path.parent == directory):
                content = compute_fingerprint(path, params, stages, offline=False)
                write_json(temporary_directory / path.name, content)
