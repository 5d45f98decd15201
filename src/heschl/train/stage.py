"""Train one model from each of its seeds, and keep each starting point as an untrained twin."""

import hashlib
import os
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from heschl.core import code, paths
from heschl.core.console import say
from heschl.core.files import atomic, write_json, write_table
from heschl.core.names import TRAINING_WORKER_VARIABLE, TWIN
from heschl.core.params import Params
from heschl.formats.corpus import Corpus, open_corpus
from heschl.nets import checkpoint
from heschl.nets.architecture_code import find_architecture_code
from heschl.nets.frontend import TOP_FREQUENCY, FrontEnd
from heschl.nets.recogniser import Blueprint, Recogniser
from heschl.nets.settings import NetSettings
from heschl.train import spectra
from heschl.train.augment import Ear
from heschl.train.competition import competition, write_competition
from heschl.train.loop import Run, Task
from heschl.train.sentences import SentenceTask
from heschl.train.settings import TrainSettings
from heschl.train.team import join_team, launch
from heschl.train.words import WordTask


def run(params: Params, model: str) -> None:
    net = params.section(f"models.{model}.net", NetSettings)
    settings = params.section(f"models.{model}.train", TrainSettings)
    count = os.environ.get("HESCHL_PROCESSES", "1")
    if count != "1" and TRAINING_WORKER_VARIABLE not in os.environ:
        return launch(count, settings.batch, [sys.argv[0], "train", model])
    architecture = find_architecture_code(net)
    architecture.prepare_import()
    code_digest = code.compute_digest(__name__, "heschl.nets.blocks")
    index = paths.corpus(params.value(f"models.{model}.corpus"))
    with join_team() as team, open_corpus(index) as corpus:
        # The network must never hear frequencies that its corpus did not have.
        top = min(TOP_FREQUENCY[net.frontend], *{clip.rate // 2 for clip in corpus})
        frontend = FrontEnd(net.frontend, net.bands, top, settings.snr_db)
        cache = spectra.cache_path(corpus, frontend, code_digest)
        if team.leader and not cache.exists():
            spectra.write_spectra(cache, corpus, frontend)
        team.wait()

        with spectra.open_spectra(cache) as cached:
            task = (SentenceTask if net.continuous else WordTask)(corpus, cached, net, settings)
            blueprint = Blueprint(
                net=net, vocabulary=task.vocabulary, top_frequency=top, snr_db=settings.snr_db
            )
            digests = corpus.digest, code_digest, architecture.digest
            key = repr((net, settings, digests, torch.__version__))
            name = f"resume-{hashlib.sha256(key.encode()).hexdigest()[:24]}"
            saves = {
                seed: paths.SCRATCH / f"{name}-{seed}.safetensors"
                for seed in params.value(f"models.{model}.seeds")
            }
            runs = []
            for seed, saved in saves.items():
                twin = _initialise(blueprint, task, seed)
                runs.append((Run(deepcopy(twin), task, settings, seed, team), twin))
                runs[-1][0].train(saved)
            if team.leader:
                _write(model, runs, corpus)
                for saved in saves.values():
                    saved.unlink()


def _initialise(blueprint: Blueprint, task: Task, seed: int) -> Recogniser:
    torch.manual_seed(seed)
    network, rng = Recogniser(blueprint, task.patterns()), np.random.default_rng(seed)
    network.frontend.calibrate(Ear(network.frontend).power(task.sample(rng)[None], [rng])[0])
    return network


def _write(model: str, runs: list[tuple[Run, Recogniser]], corpus: Corpus) -> None:
    scores: dict[str, dict[str, dict[str, float]]] = {model: {}, model + TWIN: {}}
    with atomic(paths.model(model)) as folder:
        for each, twin in runs:
            for name, network in ((model, each.network), (model + TWIN, twin)):
                path = paths.checkpoint(model, each.seed, trained=name == model)
                checkpoint.save(network, folder / path.name)
                scores[name][f"seed{each.seed}"] = each.evaluate(network, "test")
            if isinstance(each.task, WordTask):
                _plot(folder / f"seed{each.seed}-competition", each.task, each, corpus)

    write_table(paths.METRICS / "curves" / f"{model}.csv", [p for r, _ in runs for p in r.curve])
    for name, seeds in scores.items():
        rows = list(seeds.values())
        mean = {key: round(float(np.mean([row[key] for row in rows])), 5) for key in rows[0]}
        each_seed = {s: {key: round(value, 5) for key, value in seeds[s].items()} for s in seeds}
        write_json(paths.training(name), mean | (each_seed if rows[1:] else {}))
        say(f"{name}: word error rate {mean['wer']:.1%} on the test split.")


@torch.no_grad()
def _plot(stem: Path, task: WordTask, trained: Run, corpus: Corpus) -> None:
    forms = [corpus.lexicon.get(word, word) for word in task.vocabulary]
    tokens = task.hear_words(trained.network, trained.ear, "test")
    title = f"Test words; competitors by {'phones' if corpus.lexicon else 'spelling'}"
    if rows := competition(tokens, forms, trained.network.frame_rate):
        write_competition(stem, rows, title)
