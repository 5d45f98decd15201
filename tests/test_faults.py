"""Kills, full disks, damage, two runs at once and old locales: a clear message or a clean rerun."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
import torch
from builders import NO_AUDIO, ROOT, write_study
from ruamel.yaml import YAML

from heschl.core import paths
from heschl.core.errors import InputError, require_extra
from heschl.core.files import atomic
from heschl.nets.checkpoint import read_tensors, write_tensors

# Runs a command up to the moment at which its first output would be put in place, and waits.
PAUSED = """
import pathlib, sys
from heschl import cli
def pause(*_):
    print("paused", flush=True)
    sys.stdin.read()
pathlib.Path.replace = pause
cli.main()
"""


@pytest.fixture
def study(project):
    write_study(project.folder, listeners=["01"])
    project.set(NO_AUDIO | {"trf.shifts": 0})
    project.heschl("data")
    return project


def outputs():
    found = [path for top in (paths.CACHE, paths.METRICS) for path in top.rglob("*")]
    return {path: path.read_bytes() if path.is_file() else None for path in found}


def command(*arguments, before="", **variables):
    script = (
        ["-c", f"{before}\nfrom heschl import cli; cli.main()"] if before else [ROOT / "src/run.py"]
    )
    return subprocess.run(
        [sys.executable, *script, *arguments],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["code", "data", "align baseline", "trf baseline"])
def test_a_running_stage_bars_others_and_its_kill_leaves_no_trace(study, refusal, stage):
    study.heschl("code")
    study.fit()
    before, pipes = outputs(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PAUSED, *stage.split()], **pipes) as child:
        try:
            assert any(line.strip() == b"paused" for line in child.stdout)
            assert "Another Heschl command is running" in refusal("extract", "baseline")
        finally:
            child.kill()
    assert list(Path().rglob(".partial-*"))
    (paths.SCRATCH / "tmp0layers").mkdir()  # as a killed extraction leaves one
    study.heschl(*stage.split())
    assert outputs() == before
    assert set(paths.SCRATCH.iterdir()) <= {paths.LOCK}


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="limits the size of files, as Windows cannot")
@pytest.mark.parametrize(("stage", "room"), [("code", 200), ("data", 20_000)])
def test_a_write_that_finds_no_room_keeps_the_old_outputs(study, stage, room):
    study.heschl("code")
    before = outputs()
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    done = command(stage, before=limit, PYTHONDONTWRITEBYTECODE="1")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "Make room" in done.stderr
    assert outputs() == before


def test_a_full_disk_is_named_when_the_library_does_not_name_it(tmp_path, monkeypatch):
    def write():
        with atomic(tmp_path / "sound.wav"):
            raise RuntimeError("System error.")  # all that libsndfile says

    with pytest.raises(RuntimeError):
        write()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        write()


@pytest.mark.parametrize("damage", ["empty", "cut", "a value", "the header"])
def test_a_damaged_hdf5_file_is_refused(study, refusal, damage):
    study.heschl("extract", "baseline")
    content, places = bytearray(paths.RESPONSES.read_bytes()), []
    with h5py.File(paths.RESPONSES) as file:
        file.visititems(lambda _, item: places.append(item) if hasattr(item, "shape") else None)
        value = max(places, key=lambda item: item.size).id.get_offset()
    if damage in ("empty", "cut"):
        del content[-8 * (damage == "cut") :]
    else:
        content[value + 400 if damage == "a value" else 600] ^= 1
    paths.RESPONSES.unlink()
    paths.RESPONSES.write_bytes(content)
    assert "responses.h5 is damaged" in refusal("ceiling")


@pytest.mark.parametrize(
    "damage",
    [lambda c: c[:-4], lambda c: c[:20], lambda c: c[:9] + c[10:], lambda c: c[:-1] + b"x"],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, damage):
    write_tensors(path := tmp_path / "net.safetensors", {"weights": torch.ones(100)}, {})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"net\.safetensors .* Delete it"):
        read_tensors(path)


@pytest.mark.slow
def test_names_and_messages_are_utf8_in_an_ascii_locale(study):
    old = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    Path("arrays").rename("größen")
    study.set({"arrays.baseline.path": "größen"})
    assert command("extract", "baseline", **old).returncode == 0
    YAML().dump(study.params | {"größe": 1}, Path("params.yaml"))
    done = command("data", **old)
    assert (done.returncode, "größe is not a setting" in done.stderr) == (2, True)


def test_links_are_hard_where_symbolic_ones_are_denied(study, refusal, monkeypatch):
    def deny(*_):
        raise OSError(errno.EPERM, "A required privilege is not held")

    study.set({"linked": {"mirror": {"root": "study"}}})
    monkeypatch.setattr(Path, "symlink_to", deny)
    study.heschl("link", "mirror")
    link = paths.linked("mirror") / "stimuli/a.wav"
    assert link.samefile("study/stimuli/a.wav")
    monkeypatch.setattr(Path, "hardlink_to", deny)
    assert "Developer Mode" in refusal("link", "mirror")


def test_a_missing_extra_names_its_packages_and_this_python(monkeypatch):
    monkeypatch.setitem(sys.modules, "pocketsphinx", None)
    message = r'heschl\[align\].* install.* "pocketsphinx>=5\.1"$'
    with pytest.raises(InputError, match=message) as info:
        require_extra("pocketsphinx", "align")
    assert sys.executable in str(info.value)


def test_help_imports_no_heavy_library():
    done = command("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert ("init" in done.stdout, "typer" in imported) == (True, True)
    assert imported & {"dvc", "numpy", "pydantic", "rich.markdown", "ruamel.yaml"} == set()
