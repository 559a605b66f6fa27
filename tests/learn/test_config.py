from pathlib import Path

import numpy as np
import pytest

from cfperf import learn, registry

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/minn*.toml"))


@pytest.fixture
def toml(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "run.toml").write_text(text, encoding)
        return path

    return write


def test_overrides_override_the_file_which_overrides_the_preset(toml):
    path = toml('preset = "minn-paper"\n[model]\nlayers = 2\nshape = [6, 7]\n[training]\nsteps = 5')
    config = learn.configure(path, steps="1e3", direct_path="false", seed=np.int64(3))
    assert (config.model.layers, config.model.shape, config.model.gap) == (2, (6, 7), 0.1)
    assert (config.training.steps, config.training.seed) == (1000, 3)
    assert config.model.direct_path is False


def test_path_is_relative_to_the_file_and_is_not_part_of_the_identity(toml, tmp_path):
    config = learn.configure(toml('preset = "minn"\r\n[data]\r\ndata = "a b"', "utf-8-sig"))
    assert config.data.data == tmp_path / "a b"
    assert config.plain() == learn.configure("minn").plain()


def test_none_unsets_value(toml):
    path = toml('preset = "minn"\n[model]\nlevels = 4\nstack = "none"')
    config = learn.configure(path, levels="none")
    assert (config.model.levels, config.model.stack) == (None, "none")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nlayers = 2", "must begin with preset"),
        ('preset = "mine"', "preset must be one of minn"),
        ('preset = "minn"\nformat_version = 2', "format version 2"),
        ('preset = "minn"\nsteps = 2', r"settings go under the tables \[training\]"),
        ('preset = "minn"\n[model]\nsteps = 2', r"belongs under \[training\]"),
        ('preset = "minn"\n[model]\nlayer = 2', "did you mean layers"),
        ('preset = "minn"\n[model]\nlayers = 2.5', "layers must be an integer"),
        ('preset = "minn"\n[model]\nlayers = true', "layers must be an integer"),
        ('preset = "minn"\n[model]\ngap = nan', "gap must be a finite number"),
        ('preset = "minn"\n[model]\nshape = 10', "shape must be a list of 2"),
        ('preset = "minn"\n[model]\ndigital = 2', "digital must be true or false"),
        ('preset = "minn"\n[training]\nsteps = 0', "steps must be from 1"),
        ('preset = "minn"\n[training]\nsteps = ', "line 3|end of document"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MiB", id="huge"),
    ],
)
def test_invalid_file_raises_error(toml, text, message):
    with pytest.raises(ValueError, match=message):
        learn.configure(toml(text))


@pytest.mark.parametrize("source", [*registry.PRESETS, *EXAMPLES], ids=lambda s: Path(s).name)
def test_no_setting_is_in_two_tables(source):
    names = [name for table in learn.configure(source).tables().values() for name in vars(table)]
    assert len(names) == len(set(names))
