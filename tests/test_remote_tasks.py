"""Tasks on a Dask worker that has another working directory, or other code."""

import os
from pathlib import Path

import pytest
from builders import TINY_MODEL, write_corpus, write_study
from distributed import Client, LocalCluster

from heschl.core import code, paths, remote_tasks
from heschl.core.errors import InputError
from heschl.core.files import locate


@pytest.mark.slow
def test_threaded_worker_in_another_directory_gives_the_same_bytes(project, tmp_path, monkeypatch):
    write_study(project.folder)
    write_corpus(Path("corpus"))
    pair = {"first": "baseline", "second": "m_layer1_magnitude_change"}
    project.set({"models": {"m": TINY_MODEL}, "partitions": {"pair": pair}, "trf.shifts": 0})
    project.set({"source_spaces": {"volume": {"spacing": 30}}, "acoustics.baseline.bands": 1})
    project.scores()
    expected = {path: path.read_bytes() for path in paths.CACHE.rglob("*.h5")}
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        client.run(os.chdir, str(tmp_path))
        monkeypatch.setenv("HESCHL_CLUSTER", cluster.scheduler_address)
        project.scores()
        assert list(client.run(os.getcwd).values()) == [str(tmp_path)]
    assert [path for path, content in expected.items() if path.read_bytes() != content] == []


@pytest.mark.parametrize("name", ["core/errors.py", "nets/architectures/lstm.py"])
def test_worker_that_started_before_an_edit_is_refused(project, monkeypatch, name):
    ((function, *arguments),) = remote_tasks.create_remote_calls(locate, [(Path("study"), "a")])
    assert function(*arguments) == project.folder / "study/a"
    initial = code.compute_file_digests("heschl.**.*") | {name: "an older digest"}
    monkeypatch.setattr(remote_tasks, "_get_initial_digests", lambda: initial)
    with pytest.raises(InputError, match=f"other code than this command in heschl/{name}"):
        function(*arguments)
