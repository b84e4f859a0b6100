import errno
import os
import stat
from pathlib import Path

import numpy as np
import pytest

from arena import DohyoError
from selfplay.store.checkpoint import MANIFEST, Checkpoint
from selfplay.store.checkpoints import Checkpoints
from selfplay.utils import files


@pytest.fixture
def synced(monkeypatch):
    """The inode of each folder that is synced, with the names that it held then."""
    found, fsync = [], os.fsync

    def note(descriptor):
        if stat.S_ISDIR((status := os.fstat(descriptor)).st_mode):
            found.append((status.st_ino, sorted(os.listdir(descriptor))))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    return found


def test_a_file_s_folder_is_synced_after_the_rename_and_so_is_a_new_folder_s(tmp_path, synced):
    files.write_whole(tmp_path / "new" / "file", b"content")
    assert synced == [(tmp_path.stat().st_ino, ["new"]), ((tmp_path / "new").stat().st_ino, ["file"])]


def test_a_checkpoint_is_on_the_disk_before_the_older_one_goes(tmp_path, synced):
    checkpoints = Checkpoints(tmp_path, keep=1)
    for step in (1, 2):
        checkpoints.save(Checkpoint(step, 0.0, {"x": np.ones(3)}))
    assert (tmp_path.stat().st_ino, ["1", "2"]) in synced
    folders = filter(Path.is_dir, tmp_path.rglob("*"))
    assert {folder.stat().st_ino for folder in folders} <= {inode for inode, _ in synced}


def test_a_file_system_that_cannot_sync_folders_still_takes_files(tmp_path, monkeypatch):
    def refuse_folders(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", refuse_folders)
    files.write_whole(tmp_path / "file", b"content")
    assert (tmp_path / "file").read_bytes() == b"content"


@pytest.mark.parametrize(("name", "message"), [("a" * 300, "300 characters"), ("a\0b", "No file can have")])
def test_an_impossible_name_is_refused(name, message):
    with pytest.raises(DohyoError, match=message):
        files.absolute(name)


def test_on_drive_an_old_checkpoint_reaches_the_bin_empty_and_its_links_stay_whole(tmp_path, monkeypatch):
    folder, binned = tmp_path / "MyDrive" / "checkpoints", tmp_path / "bin"
    monkeypatch.setattr("selfplay.store.checkpoints.remove_folder", lambda path: path.rename(binned))
    checkpoints = Checkpoints(folder, keep=1)
    checkpoints.save(Checkpoint(1, 0.0, {"x": np.ones(3)}))
    (tmp_path / "copy").hardlink_to(folder / "1" / MANIFEST)
    checkpoints.save(Checkpoint(2, 0.0, {"x": np.ones(3)}))
    found = [file for file in binned.rglob("*") if file.is_file()]
    assert len(found) > 1
    assert [file.name for file in found if file.stat().st_size] == [MANIFEST]
    assert checkpoints.restore().step == 2
