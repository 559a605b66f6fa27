import fcntl
import os
import stat

import pytest

from cfperf.executor.lock import LOCK_FILE, lock_directory


def test_lock_is_on_a_writable_regular_file_as_nfs_requires(tmp_path, monkeypatch):
    flock, descriptions = fcntl.flock, []

    def record_flock(file, operation):
        access_mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
        descriptions.append((stat.S_ISREG(os.fstat(file.fileno()).st_mode), access_mode))
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", record_flock)
    with lock_directory(tmp_path):
        assert descriptions == [(True, os.O_WRONLY)]
    assert not list(tmp_path.iterdir())


def test_failed_attempt_leaves_the_lock_in_force(tmp_path):
    (tmp_path / LOCK_FILE).touch()  # left by a killed process
    with lock_directory(tmp_path):
        for _ in range(2):
            with pytest.raises(OSError, match="another process"), lock_directory(tmp_path):
                pass


def test_lock_file_removed_before_flock_is_created_again(tmp_path, monkeypatch):
    flock = fcntl.flock

    def remove_then_flock(file, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        (tmp_path / LOCK_FILE).unlink()
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", remove_then_flock)
    with (
        lock_directory(tmp_path),
        pytest.raises(OSError, match="another process"),
        lock_directory(tmp_path),
    ):
        pass
