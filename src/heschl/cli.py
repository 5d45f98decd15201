"""The `heschl` command. Each stage is imported when it runs, since most take seconds to load."""

import atexit
import errno
import gc
import locale
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from heschl.core import paths
from heschl.core.errors import InputError, lack_of_room
from heschl.core.names import (
    ANALYSES,
    DEFAULT_CORPUS,
    DVC_STAGE_VARIABLE,
    KEY_PLACEHOLDER,
    SECTIONS,
    SENSORS,
    TRAINING_WORKER_VARIABLE,
)

if TYPE_CHECKING:
    from heschl.core.params import Params

app = typer.Typer(
    help="Which representations inside a speech recogniser explain the brain's response to "
    "speech? The commands read params.yaml in the current folder. `dvc repro` runs them in order.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # which would double the time of --help
    pretty_exceptions_enable=False,
)

Source = Annotated[str, typer.Argument(help=f"An entry of {', '.join(SECTIONS)}.")]
Model = Annotated[str, typer.Argument(help="An entry of models.")]
Analysis = Annotated[str, typer.Argument(help=f"An entry of {' or '.join(ANALYSES)}.")]
EXTRACTORS = {
    "acoustics": "acoustic",
    "annotations": "annotations",
    "arrays": "arrays",
    "gmm": "gmm",
    "models": "network",
}


def _load_project() -> Params:
    """Validate the project in the current directory, and return its settings."""
    from heschl import project
    from heschl.init.template import validate_version

    validate_version(Path())
    source_directory = str(Path("src").absolute())
    # First, as when DVC runs src/run.py: an editable install has a package `custom` of its own.
    if Path("src/custom").is_dir() and sys.path[0] != source_directory:
        sys.path.insert(0, source_directory)
    return project.load()


def _find_section(params: Params, name: str, sections: tuple[str, ...]) -> str:
    from heschl import project

    return project.section_of(params, name, sections)


@contextmanager
def _start_command(params: Params, *arguments: str) -> Iterator[None]:
    """Lock the project, and track the provenance of the command with these `arguments`."""
    from heschl.core.lock import exclusive
    from heschl.provenance.tracking import track_stage

    if TRAINING_WORKER_VARIABLE in os.environ:  # the command that started it does both
        yield
        return
    with exclusive(), track_stage(params, arguments):
        yield


def _import_stage(module: str) -> ModuleType:
    gc.disable()  # importing torch makes many objects, and none is garbage
    try:
        return import_module(f"heschl.{module}")
    finally:
        gc.enable()


def _run_stage(command: str, module: str, name: str | None = None, *sections: str) -> None:
    """Run `module` for `command`. If `name` is given, it must be an entry of one of `sections`."""
    params, arguments = _load_project(), [] if name is None else [name]
    if name is not None:
        _find_section(params, name, sections)
    with _start_command(params, command, *arguments):
        _import_stage(module).run(params, *arguments)


def _run_analysis_stage(command: str, module: str, analysis: str) -> None:
    params = _load_project()
    section = _find_section(params, analysis, ANALYSES)
    with _start_command(params, command, analysis):
        _import_stage(module).run(params, analysis, section)


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(help="A new folder, or the project to update.")
    ] = Path(),
    update: Annotated[
        bool, typer.Option("--update", help="Take this version's dvc.yaml, and keep a copy.")
    ] = False,
) -> None:
    """Make a git and DVC project that runs this Heschl. Nothing is overwritten."""
    import_module("heschl.init.command").run(folder, update)


@app.command()
def code() -> None:
    """Fingerprint the code, libraries, hub models and linked files that each stage uses."""
    _run_stage("code", "provenance.fingerprints")


@app.command()
def unpack() -> None:
    """Unpack the demo's synthetic speech into a corpus."""
    with _start_command(_load_project(), "unpack"):
        import_module("heschl.demo.unpack").unpack(paths.DEMO_SPEECH)


@app.command()
def simulate(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A new folder. Without one, make the study that params.yaml sets."),
    ] = None,
    stimuli: Annotated[Path | None, typer.Option(help="A folder of sounds.")] = None,
    listeners: Annotated[int | None, typer.Option(min=1, max=200)] = None,
    snr_db: Annotated[
        float | None,
        typer.Option(min=-200, max=200, help="Response against noise, over all sensors."),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
) -> None:
    """Simulate MEG listeners and write them as a BIDS study. The defaults are the demo's."""
    from heschl.simulate.settings import SimulateSettings

    options = {"stimuli": stimuli, "listeners": listeners, "snr_db": snr_db, "seed": seed}
    given = {key: value for key, value in options.items() if value is not None}
    if folder is None:
        if given:
            raise InputError("These options need a FOLDER to write to. Name a new one.")
        return _run_stage("simulate", "simulate.stage")
    if folder.exists():
        raise InputError(f"{folder} already exists. Name a new folder.")
    with TemporaryDirectory() as scratch:
        if stimuli is None:
            import_module("heschl.demo.unpack").unpack(Path(scratch, "speech"))
        settings = SimulateSettings(stimuli=Path(scratch, "speech", "test"))
        import_module("heschl.simulate.stage").write_study(
            folder, settings.model_copy(update=given)
        )


@app.command()
def check() -> None:
    """Show what the study holds, and list all its problems, without reading brain signals."""
    _run_stage("check", "check.command")


@app.command()
def link(name: Annotated[str, typer.Argument(help="An entry of linked.")]) -> None:
    """Mirror a dataset as links, so that DVC can hash it though it is only partly fetched."""
    _run_stage("link", "link.stage", name, "linked")


@app.command()
def data() -> None:
    """Check the study, and turn it into soundtracks and responses."""
    _run_stage("data", "data.stage")


@app.command()
def corpus(
    name: Annotated[str, typer.Argument(help="An entry of corpora.")] = DEFAULT_CORPUS,
) -> None:
    """Check a corpus, and index its clips with their splits and timings."""
    _run_stage("corpus", "corpus.stage", None if name == DEFAULT_CORPUS else name, "corpora")


@app.command()
def architecture(model: Model) -> None:
    """Note which code a model's encoder has, so that DVC retrains it when that changes."""
    _run_stage("architecture", "train.fingerprint", model, "models")


@app.command()
def train(model: Model) -> None:
    """Train a recogniser on its corpus, and keep its untrained twin."""
    _run_stage("train", "train.stage", model, "models")


@app.command()
def extract(source: Source) -> None:
    """Compute a source's features for every soundtrack."""
    params = _load_project()
    section = _find_section(params, source, SECTIONS)
    with _start_command(params, "extract", source):
        if section.startswith("pretrained"):
            _import_stage("extract.pretrained").run(params, source, section)
        else:
            _import_stage(f"extract.{EXTRACTORS[section]}").run(params, source)


@app.command()
def align(source: Source) -> None:
    """Put a source's features on the response grid and standardise them."""
    _run_stage("align", "align.stage", source, *SECTIONS)


@app.command()
def trf(source: Source) -> None:
    """Fit and cross-validate a TRF for each of a source's predictors and each listener."""
    _run_stage("trf", "trf.stage", source, *SECTIONS)


@app.command()
def partition(name: Annotated[str, typer.Argument(help="An entry of partitions.")]) -> None:
    """Fit two predictors alone and together, to partition the variance between them."""
    _run_stage("partition", "trf.partition", name, "partitions")


@app.command()
def ceiling() -> None:
    """Estimate how much of each listener's response any predictor could explain."""
    _run_stage("ceiling", "ceiling.stage")


@app.command()
def localise(space: Annotated[str, typer.Argument(help="An entry of source_spaces.")]) -> None:
    """Find each listener's map from sensors to sources, and the regions of a source space."""
    _run_stage("localise", "localise.stage", space, "source_spaces")


@app.command("map")
def map_(
    space: Annotated[str, typer.Argument(help="An entry of source_spaces.")] = SENSORS,
) -> None:
    """Score every predictor at each sensor, or at each source."""
    _run_stage("map", "maps.stage", None if space == SENSORS else space, "source_spaces")


@app.command()
def compare() -> None:
    """Test every predictor against the baseline and its controls, and draw the figures."""
    _run_stage("compare", "compare.stage")


@app.command()
def epochs(analysis: Analysis) -> None:
    """Cut the response to each word for an RSA, and average its repeats."""
    _run_stage("epochs", "epochs.stage", analysis, *ANALYSES)


@app.command()
def states(analysis: Analysis) -> None:
    """Compute the machine states of an RSA during each word."""
    _run_analysis_stage("states", "extract.states", analysis)


@app.command()
def rsa(analysis: Analysis) -> None:
    """Fit machine states to brain states with a searchlight, and test the fits."""
    _run_analysis_stage("rsa", "rsa.stage", analysis)


@app.command()
def report() -> None:
    """Gather the figures, tables and methods of every analysis into one page."""
    _run_stage("report", "report.stage")


def main() -> None:
    key = os.environ.get(DVC_STAGE_VARIABLE, "").partition("@")[2]
    arguments = [key if key and text == KEY_PLACEHOLDER else text for text in sys.argv[1:]]
    try:
        app(arguments, prog_name="heschl")
    except Exception as error:
        if reason := lack_of_room(error):
            message = (
                f"{reason}, while writing under {Path.cwd()} or to the temporary folder. "
                "No half-written output is left. Make room, and run the command again."
            )
        elif isinstance(error, InputError):
            message = str(error)
        elif isinstance(error, PermissionError) or getattr(error, "errno", None) == errno.EROFS:
            message = f"{error}. Close what has it open, or change its permissions."
        else:
            raise
        typer.echo(f"Error: {message}", err=True)
        sys.exit(2)


def start() -> None:
    """Run `main` with UTF-8 for the console, for file names, and for every library's files."""
    encodings = {sys.getfilesystemencoding(), locale.getpreferredencoding(False).lower()}
    if encodings != {"utf-8"} and not sys.flags.utf8_mode:
        # Python fixes these at start-up, so only a new process can change them.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | {"PYTHONUTF8": "1"}))
    # Python's last search for garbage takes half a second. Without it, though, Triton, which
    # torch's optimisers import, prints its objects as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    main()
