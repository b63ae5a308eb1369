import pytest

from rnnverify.support import memory


@pytest.mark.parametrize(
    ("own", "cap"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("5:cpu:/other\n4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_cap_of_a_control_group_counts(tmp_path, monkeypatch, own, cap):
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(own)
    (tmp_path / cap).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / cap).write_text("max\n")
    memory.require_host("this", 2**27)
    (tmp_path / cap).write_text(f"{2**27}\n")
    with pytest.raises(memory.TooLarge, match=r"this needs 0\.12 GiB"):
        memory.require_host("this", 2**27)
