import pytest

from cfperf.cli.flags import rewrite_option_names


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("give `index_columns` or `axes`", "give --index-columns or --axes"),
        ("`h`: no variable", "--channel: no variable"),
        ("give `no_path=nan`", "give --no-path nan"),
        ("`header=True` or `header=False`", "--header or --no-header"),
        ("see `slurm_minutes`", "see --slurm-minutes"),
    ],
)
def test_option_names_become_flags(message, expected):
    assert rewrite_option_names(message) == expected


@pytest.mark.parametrize("message", ["the field `status`", "`my_gain`.mat", "ap_power", "`a b`"])
def test_other_text_is_unchanged(message):
    assert rewrite_option_names(message) == message
