"""Stage `architecture`: a digest of the files that one model's encoder uses.

Training depends on this digest and not on the folders of architectures, so writing a new one
retrains no other model.
"""

from heschl.core import paths
from heschl.core.files import write_json
from heschl.core.params import Params
from heschl.nets.architecture_code import find_architecture_code
from heschl.nets.settings import NetSettings


def compute_fingerprint(params: Params, model: str) -> dict[str, str]:
    net = params.section(f"models.{model}.net", NetSettings)
    return {"code": find_architecture_code(net).digest}


def run(params: Params, model: str) -> None:
    write_json(paths.architecture(model), compute_fingerprint(params, model))
