"""The options that power control and beamforming share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

PROBLEM = Group("Problem", sort_key=0)
CONSTANTS = Group(
    "Constants",
    sort_key=1,
    help="Each is a number, a list such as 1,2,4, or a variable as [FILE:]NAME[:AXES].",
)
SOLVER = Group("Solver", sort_key=2)
ANSWER = Group("Answer", sort_key=-1)
OUTPUT = Group("Output", sort_key=3)

Quantity = Annotated[str | None, Parameter(metavar="VALUE")]
Methods = Annotated[tuple[str, ...], Parameter(show_default=False)]
Source = Annotated[
    str,
    Parameter(
        group=PROBLEM,
        help="A file (.mat, .npy, .npz, .h5, .csv, .xlsx), or the name of a scenario.",
    ),
]


@Parameter(name="*", group=PROBLEM)
@dataclass(frozen=True, kw_only=True)
class Selection:
    axes: str | None = None
    """The names of the variable's axes, in order, such as drop,ap,user. Write a stacked axis as
    `ap*ap_ant=4`, where the last factor varies fastest."""
    index_columns: str | None = None
    """A table's columns that label its rows, such as ap_id,x,y, by heading or position from 1."""
    value_columns: str | None = None
    """A table's columns that hold the values, such as u1,u2,u3 or u1..u40."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether a table's first row is a header, for when that row holds numbers."""
    no_path: Annotated[float | None, Parameter(allow_leading_hyphen=True, metavar="VALUE")] = None
    """The file's marker for a link with no path, such as -250, nan or -inf. It becomes zero."""
    drops: int | None = None
    """The number of drops (network realizations). Default: all of a file, or 100 of a scenario."""
    first: int = 0
    """The index of the first drop, counting from 0."""
    seed: int = 0
    """The random seed of a scenario's drops and of random pilot assignment."""
    aps: int | None = None
    """Changes a scenario's number of access points (APs)."""
    users: int | None = None
    """Changes a scenario's number of users."""


@Parameter(name="*", group=CONSTANTS)
@dataclass(frozen=True, kw_only=True)
class SharedConstants:
    noise: Quantity = None
    """Noise power in watts, for all users or for each."""
    noise_dbm: Quantity = None
    """The same in dBm."""
    ap_power: Quantity = None
    """Each AP's power budget in watts."""
    ap_power_dbm: Quantity = None
    """The same in dBm."""
    serving: Quantity = None
    """Which AP serves which user, as 0 and 1."""
    weights: Quantity = None
    """The users' weights in the objective."""


@Parameter(name="*", group=SOLVER)
@dataclass(frozen=True, kw_only=True)
class SharedSolver:
    tol: float = 1e-4
    """The relative tolerance at which a solver stops."""
    max_iterations: int | None = None
    """Stop after this many iterations. A learned method then repairs no drop."""
    threads: int | None = None
    """The number of threads: one for each core, unless given."""
    device: Literal["cpu", "cuda"] | None = None
    """Solve on this device, through PyTorch."""
    model: Path | None = None
    """Weights or a run directory for a learned method, instead of the pretrained weights."""


@Parameter(name="*", group=ANSWER)
@dataclass(frozen=True, kw_only=True)
class Answer:
    answer: str
    """Your powers or precoders, as [FILE:]NAME[:AXES]."""
    label: str = "yours"
    """Their name in the table and the plot."""


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output:
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Store the results as .npz, .mat, .h5 or .csv. Use .h5 for more than fits in memory."""
    fields: str | None = None
    """Store only these, such as se,objective. Inputs such as gain, pilots or h may be named."""
    plot: Path | None = None
    """Plot the CDF of the users' rates as .png, .pdf, .svg or .eps."""
    plot_objective: bool = False
    """Plot the CDF of each drop's objective instead."""
    table: Annotated[tuple[Path, ...], Parameter(show_default=False)] = ()
    """Write the table as .csv, .tex or .txt. May be repeated."""
    overwrite: bool = False
    """Replace an existing file even if cfperf did not write it."""
    quiet: Annotated[bool, Parameter(alias="-q")] = False
    """Show no progress."""
