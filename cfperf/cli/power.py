"""`cfperf power` and `cfperf score power`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from cfperf.cli.executor_options import Sharding
from cfperf.cli.options import (
    ANSWER,
    CONSTANTS,
    PROBLEM,
    SOLVER,
    Answer,
    Methods,
    Output,
    Quantity,
    Selection,
    SharedConstants,
    SharedSolver,
    Source,
)

if TYPE_CHECKING:
    from cfperf.cli.comparison_request import ComparisonRequest


@Parameter(name="*", group=PROBLEM)
@dataclass(frozen=True, kw_only=True)
class Problem:
    gain: str | None = None
    """The variable that holds the large-scale fading coefficients, unless it is the file's only
    array. It may be `beta{2}`, `setup(2).beta`, a worksheet, or a long table's value column."""
    gain_in_db: bool = False
    """The gains are 10 log10 of the ratio, such as -110."""
    path_loss_db: bool = False
    """The values are positive path losses in dB, such as 110."""
    assign_pilots: Literal["guided", "least-contaminated", "greedy", "random"] | None = None
    """The pilot assignment method, which determines the pilot contamination."""
    strongest: int | None = None
    """User-centric clustering: serve each user from this many of its strongest APs."""
    share: float | None = None
    """Serve each user from the strongest APs that give this fraction of its total gain."""


@Parameter(name="*", group=CONSTANTS)
@dataclass(frozen=True, kw_only=True)
class Constants:
    pilot_power: Quantity = None
    """Each user's pilot power in watts."""
    pilot_power_dbm: Quantity = None
    """The same in dBm."""
    user_power: Quantity = None
    """Each user's uplink power budget in watts."""
    user_power_dbm: Quantity = None
    """The same in dBm."""
    ap_noise: Quantity = None
    """Noise power at the APs in watts, where it differs from --noise."""
    ap_noise_dbm: Quantity = None
    """The same in dBm."""
    pilot_length: Quantity = None
    """The pilot length tau_p, in symbols."""
    coherence_length: Quantity = None
    """The coherence block length tau_c, in symbols."""
    antennas: Quantity = None
    """Antennas at each AP: 1 for a file, unless given."""
    pilots: Quantity = None
    """Each user's pilot index, in any numbering. Without them, all pilots are orthogonal."""
    pilot_sequences: Quantity = None
    """The pilot sequences, with axes symbol and user. They need not be orthogonal."""


@Parameter(name="*", group=SOLVER)
@dataclass(frozen=True, kw_only=True)
class Solver:
    method: Methods = ()
    """One or more of dual,apg,apg-plain,equal,transformer. Default: dual for max-min, else apg."""
    objective: Literal["max-min", "sum-se", "proportional-fair"] = "max-min"
    """The function of the users' spectral efficiencies (SEs) to maximize."""
    link: Literal["downlink", "uplink"] = "downlink"
    """The downlink needs --ap-power, and the uplink --user-power."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    problem: Problem = field(default_factory=Problem)
    selection: Selection = field(default_factory=Selection)
    shared_constants: SharedConstants = field(default_factory=SharedConstants)
    constants: Constants = field(default_factory=Constants)
    solver: Solver = field(default_factory=Solver)
    shared_solver: SharedSolver = field(default_factory=SharedSolver)
    output: Output = field(default_factory=Output)
    sharding: Sharding = field(default_factory=Sharding)


Convention = Literal["watts", "amplitude", "eta", "mu"]
_DEFAULTS = Options()


def power(source: Source, /, *, options: Options = _DEFAULTS) -> None:
    """Optimize the power allocation for large-scale fading coefficients.

    Scenarios: thesis-c0, thesis-c1, thesis-c2, ngo2017.
    """
    from cfperf.cli.comparison_request import run_request

    with _add_gain_advice(options.problem):
        run_request(_create_request(source, options, None, "watts"))


def score_power(
    source: Source,
    /,
    *,
    answer: Answer,
    convention: Annotated[Convention, Parameter(group=ANSWER)] = "watts",
    options: Options = _DEFAULTS,
) -> None:
    """Score your own powers against the optimum and equal power.

    Parameters
    ----------
    convention
        The unit of --answer: watts, their square roots, or the coefficients eta (Ngo) or mu.
    """
    from cfperf.cli.comparison_request import run_request

    with _add_gain_advice(options.problem):
        run_request(_create_request(source, options, answer, convention))


def _create_request(
    source: str, options: Options, answer: Answer | None, convention: Convention
) -> "ComparisonRequest":
    # Imported here so that --help and mistyped options need not load the solvers.
    from cfperf.cli.comparison_request import ComparisonRequest
    from cfperf.io.units import select_gain_unit
    from cfperf.pipeline.power_adapter import PowerAdapter

    problem, shared = options.problem, options.shared_solver
    adapter = PowerAdapter(
        objective=options.solver.objective,
        link=options.solver.link,
        tol=shared.tol,
        max_iterations=shared.max_iterations,
        threads=shared.threads,
        assign_pilots=problem.assign_pilots,
        pilot_seed=options.selection.seed,
        strongest=problem.strongest,
        share=problem.share,
        convention=convention,
        model=shared.model,
    )
    return ComparisonRequest(
        adapter=adapter,
        source=source,
        selection=options.selection,
        variable=problem.gain,
        unit=select_gain_unit(problem.gain_in_db, problem.path_loss_db),
        constants=vars(options.shared_constants) | vars(options.constants),
        methods=options.solver.method,
        device=shared.device,
        sharding=options.sharding,
        output=options.output,
        answer=answer,
    )


@contextmanager
def _add_gain_advice(problem: Problem) -> Iterator[None]:
    """Extend an error about implausible gains with the flags that declare their format."""
    from cfperf.power.gain_checks import GainAboveOneError, NegativeGainError

    try:
        yield
    except NegativeGainError as error:
        raise ValueError(f"{error}, or declared with --gain-in-db") from error
    except GainAboveOneError as error:
        advice = "--index-columns, --header or --path-loss-db"
        replaced = " in place of --gain-in-db" if problem.gain_in_db else ""
        raise ValueError(f"{error}. Declare the first three with {advice}{replaced}") from error
