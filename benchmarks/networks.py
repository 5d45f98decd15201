"""The share of training and of extraction that is spent inside the network.

Run ``python benchmarks/networks.py`` in a project whose demo has run. It changes nothing there.

Inside are the calls of the network's modules (front end, encoder and output), and in training
also the backward pass and the update of the weights. The whole is the training loop with its
validations, or the extraction with its probe, reductions and files. Start-up, which does not grow
with the work, is shown apart. Tasks run one at a time, so that their times add up.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any
from unittest.mock import patch

import torch
import typer
from ruamel.yaml import YAML

from heschl import cli
from heschl.core import parallel, paths
from heschl.core.audio import Sound
from heschl.extract import network, pretrained
from heschl.formats.soundtracks import open_soundtracks, write_soundtracks
from heschl.nets.frontend import FrontEnd
from heschl.nets.word_head import WordHead
from heschl.train.loop import Run

WHOLE = [(Run, "train"), (network, "extract_layers"), (pretrained, "extract_layers")]
INSIDE = [
    (torch.nn.Module, "__call__"),
    (FrontEnd, "power"),
    (FrontEnd, "noise"),
    (WordHead, "loss"),
    (WordHead, "activation"),
    (torch.Tensor, "backward"),
    (torch.nn.utils, "clip_grad_norm_"),
    (torch.amp.GradScaler, "step"),
]


@contextmanager
def measured(label: str) -> Iterator[None]:
    spent: dict[str, float] = defaultdict(float)
    running: set[str] = set()

    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return perf_counter()

    def clocked(function: Callable, kind: str) -> Callable:
        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if kind in running or (kind == "inside" and "whole" not in running):
                return function(*arguments, **options)
            running.add(kind)
            start = now()
            result = function(*arguments, **options)
            spent[kind] += now() - start
            running.remove(kind)
            return result

        return call

    with ExitStack() as stack:
        stack.enter_context(patch.object(parallel, "cores", lambda: 1))
        for kind, places in (("whole", WHOLE), ("inside", INSIDE)):
            for owner, name in places:
                stack.enter_context(patch.object(owner, name, clocked(getattr(owner, name), kind)))
        start = now()
        yield
        rest = now() - start - spent["whole"]
    share = f"{spent['inside'] / spent['whole']:.1%} of {spent['whole']:.1f} s"
    print(f"{label}: {share} inside the network; {rest:.1f} s before and after")


def rewrite_soundtracks(source: Path, repeats: int, seconds: float = float("inf")) -> None:
    """Write the demo's soundtracks `repeats` times, or only the first `seconds` of one."""
    with open_soundtracks(source) as study:
        audio, gain = study._file["audio"], study._file.attrs["gain"]
        sounds = [(key, Sound(each[()], int(each.attrs["rate"]))) for key, each in audio.items()]
        tracks = study.tracks * repeats
    if seconds < tracks[0].duration:
        tracks = [replace(tracks[0], clips=tuple(c for c in tracks[0].clips if c.onset < seconds))]
    write_soundtracks(paths.SOUNDTRACKS, tracks, sounds, gain)


def main(
    steps: Annotated[int, typer.Option(min=1, help="Of training.")] = 200,
    repeats: Annotated[int, typer.Option(min=1, help="Of the soundtracks, for our networks.")] = 6,
    hub: Annotated[str, typer.Option(help="Empty for none.")] = "facebook/wav2vec2-base-960h",
    seconds: Annotated[float, typer.Option(min=3, help="Of audio for the hub's model.")] = 15,
) -> None:
    demo, params = Path.cwd(), YAML(typ="safe").load(Path("params.yaml"))
    params["corpus"]["root"] = str(Path(params["corpus"]["root"]).resolve())
    model = params["models"]["lstm"]
    model["train"]["steps"] = steps
    os.environ.pop(parallel.VARIABLE, None)

    def heschl(*arguments: str) -> None:
        YAML().dump(params, Path("params.yaml"))
        cli.app(list(arguments), standalone_mode=False)

    with TemporaryDirectory() as scratch, chdir(scratch):
        heschl("corpus")
        rewrite_soundtracks(demo / paths.SOUNDTRACKS, repeats)
        for layers in (model["net"]["layers"], [512]):
            model["net"]["layers"] = layers
            for stage in ("train", "extract"):
                with measured(f"{stage}, LSTM of {layers}"):
                    heschl(stage, "lstm")
        if hub:
            rewrite_soundtracks(demo / paths.SOUNDTRACKS, 1, seconds)
            for context in ("trailing", "full"):
                entry = {"name": hub, "context": context, "untrained_twin": False}
                params["pretrained"] = {"hub": entry}
                with measured(f"extract, {hub}, {context}"):
                    heschl("extract", "hub")


if __name__ == "__main__":
    typer.run(main)
