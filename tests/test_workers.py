"""The `trf` stage on threads and on a local Dask cluster, and after an interruption."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from ruamel.yaml import YAML
from test_controls import write_story
from test_docs import blocks

from heschl.core import parallel, paths
from heschl.trf import batches, tasks


@pytest.fixture
def expected(project, monkeypatch):
    """The bytes of the fits, from one thread. Each of the six listeners is a task."""
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    write_story(project, listeners=6)
    project.fit()
    return paths.fits("true").read_bytes()


def refit(project):
    paths.fits("true").unlink(missing_ok=True)
    project.heschl("trf", "true")
    return paths.fits("true").read_bytes()


def test_threads_change_no_byte(project, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert refit(project) == expected
    assert not list(paths.SCRATCH.glob("trf*"))


@pytest.mark.slow
def test_a_cluster_survives_the_death_of_a_worker(project, expected, monkeypatch):
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as pool,
    ):
        monkeypatch.setenv(parallel.VARIABLE, cluster.scheduler_address)
        processes = client.run(os.getpid)
        running = pool.submit(refit, project)
        while not (
            list(paths.SCRATCH.glob("trf*/*.h5")) and any((busy := client.processing()).values())
        ):
            assert not running.done(), running.result() and "the stage ended too soon"
            time.sleep(0.005)
        psutil.Process(processes[max(busy, key=lambda worker: len(busy[worker]))]).kill()
        assert running.result() == expected


def test_an_interrupted_stage_keeps_its_finished_listeners(project, expected, monkeypatch):
    fitted, fit = [], tasks.fit

    def counted(task, most):
        if len(fitted) == most:
            raise KeyboardInterrupt
        fit(task)
        fitted.append(task.path)

    monkeypatch.setattr(tasks, "fit", lambda task: counted(task, 9))
    with pytest.raises((KeyboardInterrupt, FileNotFoundError)):
        refit(project)
    damaged = fitted[-1]
    damaged.write_bytes(damaged.read_bytes()[:2000])
    monkeypatch.setattr(tasks, "fit", lambda task: counted(task, None))
    assert refit(project) == expected
    assert len(fitted) == 12 + 1
    assert fitted.count(damaged) == 2


def test_pieces_of_other_data_are_not_resumed(project, expected, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "trfs", None)  # fails once every piece is done
        with pytest.raises(TypeError):
            refit(project)
    Path("true/story.npy").write_bytes(Path("useless/story.npy").read_bytes())
    assert project.scores()["true"]["rho_cv"] < 0.05


@pytest.mark.parametrize(
    ("setting", "message"), [("4 workers", "Give local:4"), ("slurm:2", "docs/cluster.md")]
)
def test_a_cluster_that_cannot_start_is_named(project, refusal, monkeypatch, setting, message):
    write_story(project)
    project.fit()
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.setenv(parallel.VARIABLE, setting)
    assert message in refusal("trf", "true")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="the stand-ins for SLURM are shell scripts")
def test_slurm_jobs_are_submitted_as_the_docs_describe(project, expected, monkeypatch, tmp_path):
    """A stand-in for sbatch runs each job's script on this machine."""
    scripts = {"sbatch": 'cp "$1" job$$; bash job$$ >job$$.log 2>&1 &\necho $!', "scancel": ":"}
    Path("bin").mkdir()
    for name, text in scripts.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.setenv(parallel.VARIABLE, "slurm:1")
    settings = YAML(typ="safe").load(*blocks("cluster.md", "yaml"))["jobqueue"]["slurm"]
    settings |= {"scheduler-options": {"host": "127.0.0.1"}, "job-script-prologue": []}
    settings["shared-temp-directory"] = str(tmp_path)
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()}):
        assert refit(project) == expected
    assert "#SBATCH --cpus-per-task=4" in next(Path().glob("job*[0-9]")).read_text()
    assert "tls://" in next(Path().glob("job*[0-9]")).read_text()
