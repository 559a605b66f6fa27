from pathlib import Path

import pytest

from cfperf.pipeline.input_spec import InputSpec, parse_input_spec


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-1E-13", InputSpec((-1e-13,))),
        ("[1; 2, 4]", InputSpec((1, 2, 4))),
        ("params.noise", InputSpec(name="params.noise")),
        ("A:drop,user,ap", InputSpec(name="A", axes="drop,user,ap")),
        ("a:b/mask.CSV", InputSpec(file=Path("a:b/mask.CSV"))),
        ("mask.csv:user,ap", InputSpec(file=Path("mask.csv"), axes="user,ap")),
        ("h.h5:re,im", InputSpec(file=Path("h.h5"), name="re,im")),
        ("a.mat:beta{2,1}", InputSpec(file=Path("a.mat"), name="beta{2,1}")),
        ("beta{:}:ap,user,drop", InputSpec(name="beta{:}", axes="ap,user,drop")),
        ("v.csv:ap*ap_ant", InputSpec(file=Path("v.csv"), axes="ap*ap_ant")),
        ("noise.npy::drop", InputSpec(file=Path("noise.npy"), axes="drop")),
        ("run.h5:a/b:user", InputSpec(file=Path("run.h5"), name="a/b", axes="user")),
    ],
)
def test_parse_input_spec(text, expected):
    assert parse_input_spec(text) == expected
