import pytest

from cfperf.io.atomic import write_atomically


def read_contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_files_appear_together_at_the_end(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "a").chmod(0o600)
    with write_atomically([tmp_path / "a", tmp_path / "b"]) as temporary_paths:
        for temporary_path in temporary_paths.values():
            temporary_path.write_text("new")
        assert (tmp_path / "a").read_text() == "old"
        assert not (tmp_path / "b").exists()
    assert read_contents(tmp_path) == {"a": "new", "b": "new"}
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_an_interruption_leaves_no_temporary_file(tmp_path):
    def write_and_interrupt():
        with write_atomically([tmp_path / "a", tmp_path / "b"]) as temporary_paths:
            temporary_paths[tmp_path / "a"].write_text("new")
            raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert read_contents(tmp_path) == {"a": "old"}


def test_saving_after_ctrl_c_reports_its_own_failure(tmp_path):
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(ValueError, match="its own"), write_atomically([tmp_path / "a"]):
            raise ValueError("its own") from None


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["input"], "is an input"),
        (["link"], "is an input"),
        (["a", "./a"], "two outputs"),
        (["."], "not a regular file"),
        (["a", "missing/b"], "cannot write .*missing/b"),
    ],
)
def test_bad_targets_raise_an_error_before_any_work(tmp_path, names, cause):
    (tmp_path / "input").write_text("data")
    (tmp_path / "link").symlink_to("input")
    with pytest.raises((ValueError, OSError), match=cause):
        write_atomically(
            [tmp_path / name for name in names], inputs=[tmp_path / "input"]
        ).__enter__()
    assert read_contents(tmp_path) == {"input": "data", "link": "data"}
