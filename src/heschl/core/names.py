"""Names of the sources of predictors."""

BASELINE = "baseline"
TWIN = "_untrained"  # ends the name of a model's untrained twin
NONCAUSAL = "_noncausal"  # ends the name of a predictor that heard the future
DEFAULT_CORPUS = "default"  # how a model names the section `corpus`
SENSORS = "sensors"  # the space that every study has, beside its source spaces
# In a command of dvc.yaml, stands for the name of the stage's entry. That name comes from the
# environment variable, so that no shell ever parses it.
KEY_PLACEHOLDER = ":key"
DVC_STAGE_VARIABLE = "DVC_STAGE"  # set by DVC, as in trf@lstm
# The environment variable that marks a process as started by `heschl train`. Without it, RANK,
# LOCAL_RANK and WORLD_SIZE belong to the user's environment and are ignored.
TRAINING_WORKER_VARIABLE = "HESCHL_TRAINING_WORKER"
# Of the settings. Each of their entries is one source.
SECTIONS = ("acoustics", "annotations", "arrays", "gmm", "models", "pretrained", "pretrained_local")
ANALYSES = ("rsa", "rsa_sources")  # likewise, and each entry is one searchlight RSA
