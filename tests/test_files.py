import os

import pytest

from rnnverify.support.files import read_text, write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    write_whole(tmp_path / "report", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_whole(tmp_path / "report", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"report": b"old"}


def test_links_and_permissions_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_whole(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_whole(tmp_path / "pipe", b"data")
    assert os.read(reader, 9) == b"data"
    os.close(reader)


def test_reading_allocates_for_the_file_and_not_for_the_limit(tmp_path):
    (tmp_path / "small").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    assert read_text(tmp_path / "small", 2**60) == "one\ntwo"


def test_a_file_or_stream_over_the_limit_is_refused(tmp_path):
    (tmp_path / "large").write_bytes(bytes(2**20 + 1))
    assert len(read_text(tmp_path / "large", 2**20 + 1)) == 2**20 + 1
    for path in (tmp_path / "large", "/dev/zero"):
        with pytest.raises(ValueError, match="limit of 1 MiB"):
            read_text(path, 2**20)
