"""Files that hold users' histories are private, whole, and never left half written."""

import os
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dayzero as dz
from dayzero.base.files import replacing
from dayzero.runtime.checkpoints import checkpoints_in


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_a_new_model_and_store_are_private_and_a_replaced_file_keeps_its_mode(fitted, tmp_path, usual_umask):
    model = tmp_path / "m.dz"
    fitted().save(model)
    with dz.load(model, store=tmp_path / "m.db") as rec:
        rec.observe({"user": "ana", "item": "a1", "label": 1})
        assert {mode(path) for path in tmp_path.iterdir()} == {0o600}
    model.chmod(0o640)
    fitted().save(model)
    assert mode(model) == 0o640
    with replacing(tmp_path / "report.html") as draft:
        assert mode(draft.parent) == 0o700
    assert mode(tmp_path / "report.html") == 0o644


def test_a_model_is_written_into_a_pipe_and_does_not_replace_it(fitted, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    rec = fitted()
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    with os.fdopen(reader, "rb") as stream, ThreadPoolExecutor() as pool:
        with pipe.open("wb"):  # so that the reader meets no end before the model comes
            content = pool.submit(stream.read)
            rec.save(pipe)
        (tmp_path / "copy.dz").write_bytes(content.result())
    assert pipe.is_fifo()
    assert dz.load(tmp_path / "copy.dz").version == rec.version


def test_sigterm_during_a_write_leaves_the_old_file_and_no_draft(tmp_path):
    program = """
import os, signal, sys
from dayzero.base.files import replacing
with replacing(sys.argv[1], private=True) as draft:
    draft.write_text("half")
    draft.with_name(".tmp-of-the-writer").write_text("half")
    os.kill(os.getpid(), signal.SIGTERM)
"""
    model = tmp_path / "m.dz"
    model.write_text("old")
    assert subprocess.run([sys.executable, "-c", program, model]).returncode == -15
    deadline = time.monotonic() + 60
    while list(tmp_path.iterdir()) != [model]:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert model.read_text() == "old"


def test_no_checkpoint_folder_is_removed_while_a_file_in_it_is_open(tmp_path, monkeypatch):
    psutil = pytest.importorskip("psutil")
    remove = shutil.rmtree

    def remove_as_nfs_does(folder, **options):
        assert not [file for file in psutil.Process().open_files() if Path(file.path).is_relative_to(folder)]
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", remove_as_nfs_does)
    (tmp_path / "cd.fit").mkdir()
    with checkpoints_in(tmp_path, "ab"):
        assert [path.name for path in tmp_path.iterdir()] == ["ab.fit"]
    assert not list(tmp_path.iterdir())
