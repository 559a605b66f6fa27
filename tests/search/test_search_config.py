import dataclasses

import pytest

pytest.importorskip("torch")
from cfperf import search
from cfperf.io.variable import FileError

OWN = 'preset = "minn"\n[choices]\nlayers = [1, 2]\n'


def configured(tmp_path, text, **overrides):
    (tmp_path / "search.toml").write_text(text)
    space = search.configure(tmp_path / "search.toml", **overrides)
    space.check()
    return space


def test_file_changes_the_presets_and_flags_change_the_file(tmp_path):
    text = '[search]\npreset = "paper"\nteacher = "runs/a"\n[training]\nseed = 7\nsteps = 5'
    space = configured(tmp_path, OWN + text, seed="3", steps="9")
    assert space.search == dataclasses.replace(search.PAPER, seed=3, teacher=tmp_path / "runs/a")
    assert (space.base.training.seed, space.base.training.steps) == (7, 9)
    assert space.search.budget == 50 + 100 * 25
    assert space.config(space.decode((1,))).model.layers == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", 'must begin with space = "NAME"'),
        ('preset = "minn"', r"a table \[choices\]"),
        ('space = "resnet"', "space must be one of sunet"),
        ('space = "sunet"\nsearch = 3', "as tables"),
        ('space = "sunet"\npreset = "minn"', "either space or preset"),
        ('space = "sunet"\npopulation = 3', r"population.*belongs under \[search\]"),
        (OWN + "[training]\npopulation = 3", r"population.*belongs under \[search\]"),
        (OWN + "[search]\nsteps = 3", r"steps.*belongs under \[training\]"),
        (OWN + "[serach]\nseed = 3", r"'serach'.*\[search\]"),
        (OWN + "[search]\npopulaton = 3", "did you mean population"),
        (OWN + "[search]\nmutation = 5", "mutation must be from 0 to 1"),
        (OWN + "[search]\npopulation = 1e9", "population must be from 1"),
        (OWN + '[search]\nmapping = "off"\nteacher = "a"', "mapping is off"),
        (OWN + "layer = [1]", "did you mean layers"),
        (OWN + "slots = 2", "must be a list"),
        (OWN + 'slots = [2, "two"]', "slots = 'two' is never valid"),
    ],
)
def test_invalid_settings_are_named_in_the_error(tmp_path, text, cause):
    with pytest.raises((ValueError, FileError), match=cause):
        configured(tmp_path, text)
