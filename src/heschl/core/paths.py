"""Where a project keeps what the stages write. `dvc.yaml` names the same places."""

from pathlib import Path

DEMO_SPEECH = Path("data/demo/speech")
DEMO_STUDY = Path("data/demo/study")
TRUTH = Path("derivatives/truth")  # inside a simulated study: what drove its listeners
CACHE = Path("data/cache")
SOUNDTRACKS = CACHE / "soundtracks.h5"
RESPONSES = CACHE / "responses.h5"
ANNOTATIONS = CACHE / "annotations.h5"
CODE = CACHE / "code"
INPUTS = CACHE / "inputs"
REVISIONS = CACHE / "revisions"
ARCHITECTURES = CACHE / "architectures"
PROVENANCE = CACHE / "provenance"
CEILINGS = CACHE / "ceilings.h5"
CHECK = Path("data/check")
SCRATCH = Path("data/scratch")  # unknown to DVC, and safe to delete when nothing runs
LOCK = SCRATCH / "lock"
DIGEST_CACHE = SCRATCH / "digests.json"
LINKED = Path("data/linked")
RSA = Path("data/rsa")
MODELS = Path("models")
METRICS = Path("metrics")
FIGURES = METRICS / "figures"  # a folder for each analysis, which is its section of the report
REPORT = METRICS / "report.html"


def in_demo(path: str | Path) -> bool:
    return Path(path).resolve().is_relative_to(DEMO_STUDY.resolve())


def get_record_path(*arguments: str) -> Path:
    """Return the provenance record of the command with these arguments, such as `trf`, `lstm`."""
    return PROVENANCE / f"{'.'.join(arguments)}.json"


def corpus(name: str) -> Path:
    return CACHE / "corpora" / f"{name}.h5"


def architecture(model: str) -> Path:
    return ARCHITECTURES / f"{model}.json"


def model(name: str) -> Path:
    return MODELS / name


def checkpoint(name: str, seed: int, trained: bool) -> Path:
    return model(name) / f"seed{seed}-{'trained' if trained else 'untrained'}.safetensors"


def features(source: str) -> Path:
    return CACHE / "features" / f"{source}.h5"


def predictors(source: str) -> Path:
    return CACHE / "predictors" / f"{source}.h5"


def fits(source: str) -> Path:
    return CACHE / "fits" / f"{source}.h5"


def partition(name: str) -> Path:
    """No source can have this file, since their names hold no dot."""
    return fits(f"{name}.partition")


def training(network: str) -> Path:
    return METRICS / "train" / f"{network}.json"


def epochs(analysis: str) -> Path:
    return CACHE / "epochs" / analysis / "epochs.h5"


def phone_table(analysis: str) -> Path:
    return epochs(analysis).with_name("phones.csv")


def states(analysis: str) -> Path:
    return CACHE / "states" / f"{analysis}.h5"


def rsa_maps(analysis: str) -> Path:
    return RSA / analysis


def rsa_section(analysis: str) -> Path:
    return FIGURES / f"rsa-{analysis}"


def linked(name: str) -> Path:
    return LINKED / name


def space(name: str) -> Path:
    return CACHE / "spaces" / f"{name}.h5"


def maps(space: str) -> Path:
    return CACHE / "maps" / f"{space}.h5"
