import os
import sys
from pathlib import Path

import pytest
import torch
from builders import Project
from threadpoolctl import threadpool_limits

from heschl import cli


def pytest_configure():
    """Files run side by side, and tests that compare bytes need one thread for each task."""
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    threadpool_limits(1)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is the current folder."""
    folder = tmp_path / "prój ect"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return Project(folder)


@pytest.fixture
def refusal(monkeypatch, capsys):
    """Run a command that must stop as for a user's mistake, and return its message."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["heschl", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        assert stop.value.code == 2
        message = capsys.readouterr().err
        assert message.count("Error") >= 1
        assert "Traceback" not in message
        return message

    return run


@pytest.fixture(scope="session")
def public_data():
    if "HESCHL_TEST_DATA" not in os.environ:
        pytest.skip("set HESCHL_TEST_DATA to the folder of public datasets (docs/architecture.md)")
    return Path(os.environ["HESCHL_TEST_DATA"]).resolve()
