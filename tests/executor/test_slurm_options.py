"""What sbatch receives, recorded by a mock that rejects every job."""

import json
import os
import sys

import pytest

from cfperf.cli.executor_options import ExecutorOptions

MOCK_SBATCH = f"""#!{sys.executable}
import json, os, sys
lines = open(sys.argv[-1]).read().splitlines()
options = [line.split()[1] for line in lines if line.startswith("#SBATCH")]
variables = {{name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}}
with open(sys.argv[0] + ".json", "w") as file:
    json.dump([options, variables], file)
sys.exit(1)
"""


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Return a function that gives the #SBATCH options and SBATCH variables of a submission."""
    for name, script in {"sbatch": MOCK_SBATCH, "scancel": "#!/bin/sh\n", "srun": ""}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path))  # so that no real cluster is reached
    for name in [name for name in os.environ if name.startswith("SBATCH_")]:
        monkeypatch.delenv(name)

    def submit_job(variables, device=None, **options):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        machines = ExecutorOptions(slurm=True, slurm_folder=tmp_path / "jobs", **options)
        with (
            machines.create_executor(device=device) as executor,
            pytest.raises(OSError, match="rejected"),
        ):
            list(executor.map(abs, [1, 2]))
        assert variables.items() <= os.environ.items()
        return json.loads((tmp_path / "sbatch.json").read_text())

    return submit_job


def test_options_take_precedence_over_variables(submit):
    overridden = (
        "PARTITION",
        "TIMELIMIT",
        "ARRAY_INX",
        "WAIT",
        "MEM_PER_CPU",
        "MEM_PER_NODE",
        "QOS",
    )
    variables = {f"SBATCH_{name}": "1" for name in overridden} | {"SBATCH_ACCOUNT": "lab"}
    options, passed = submit(variables, slurm_partition="cpu", slurm_option=("mem=8G", "qos=low"))
    assert {"--partition=cpu", "--mem=8G", "--qos=low"} <= set(options)
    assert passed == {"SBATCH_ACCOUNT": "lab"}


def test_variables_apply_where_no_option_is_given(submit):
    variables = {"SBATCH_PARTITION": "long", "SBATCH_MEM_PER_CPU": "2G"}
    assert submit(variables)[1] == variables


@pytest.mark.parametrize(
    ("device", "slurm_option", "variables", "expected_options", "expected_variables"),
    [
        ("cuda", (), [], ["--gpus=1"], []),
        ("cuda:0", (), [("SBATCH_GRES", "scratch:10")], ["--gpus=1"], ["SBATCH_GRES"]),
        ("cuda", ("gres=gpu:a100:2",), [("SBATCH_GPUS", "1")], ["--gres=gpu:a100:2"], []),
        ("cuda", (), [("SBATCH_GRES", "gpu:1")], [], ["SBATCH_GRES"]),
        ("cpu", (), [], [], []),
    ],
)
def test_cuda_device_requests_one_gpu_unless_the_user_did(
    submit, device, slurm_option, variables, expected_options, expected_variables
):
    options, passed = submit(dict(variables), device, slurm_option=slurm_option)
    assert [option for option in options if "gpu" in option.rpartition("/")[2]] == expected_options
    assert list(passed) == expected_variables
