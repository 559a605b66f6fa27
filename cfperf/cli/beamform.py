"""`cfperf beamform` and `cfperf score beamform`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from cfperf.cli import options as shared
from cfperf.cli.executor_options import Sharding
from cfperf.cli.options import Answer, Quantity, Source

if TYPE_CHECKING:
    from cfperf.cli.comparison_request import ComparisonRequest


@Parameter(name="*", group=shared.PROBLEM)
@dataclass(frozen=True, kw_only=True)
class Problem:
    channel: Annotated[str | None, Parameter(alias="--h")] = None
    """The variable that holds the complex channels, unless it is the file's only array. Name
    separate real and imaginary parts as re,im."""
    conjugate: bool = False
    """The channels follow the convention y = h^H v, and not y = h v."""
    estimate: str | None = None
    """Imperfect CSI to precode on, as [FILE:]NAME[:AXES]. The rates use the true channel."""
    ap_antennas: int | None = None
    """Changes a scenario's antennas at each AP."""
    user_antennas: int | None = None
    """Changes a scenario's antennas at each user."""
    side: float | None = None
    """Changes the side of a scenario's square, in metres."""


@Parameter(name="*", group=shared.CONSTANTS)
@dataclass(frozen=True, kw_only=True)
class Constants:
    antenna_power: Quantity = None
    """Each antenna's power budget in watts."""
    antenna_power_dbm: Quantity = None
    """The same in dBm."""
    total_power: Quantity = None
    """The power budget of all APs together in watts."""
    total_power_dbm: Quantity = None
    """The same in dBm."""


@Parameter(name="*", group=shared.SOLVER)
@dataclass(frozen=True, kw_only=True)
class Solver:
    method: shared.Methods = ()
    """One or more of dual,wmmse,wmmse-plain,rzf,zf,mrt,sunet. The default is dual."""
    streams: int | None = None
    """Streams for each user: 1, or as many as a scored solution has, unless given."""
    starts: int | None = None
    """Runs of the dual solver, of which the best is kept. 1 means one run, with no search over the
    served users. A larger n adds n - 1 runs to the default."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    problem: Problem = field(default_factory=Problem)
    selection: shared.Selection = field(default_factory=shared.Selection)
    shared_constants: shared.SharedConstants = field(default_factory=shared.SharedConstants)
    constants: Constants = field(default_factory=Constants)
    solver: Solver = field(default_factory=Solver)
    shared_solver: shared.SharedSolver = field(default_factory=shared.SharedSolver)
    output: shared.Output = field(default_factory=shared.Output)
    sharding: Sharding = field(default_factory=Sharding)


_DEFAULTS = Options()


def beamform(source: Source, /, *, options: Options = _DEFAULTS) -> None:
    """Optimize the precoding of complex channels for the weighted sum rate.

    Scenario: sunet.
    """
    from cfperf.cli.comparison_request import run_request

    run_request(_create_request(source, options, None))


def score_beamform(source: Source, /, *, answer: Answer, options: Options = _DEFAULTS) -> None:
    """Score your own precoders against the converged rate, WMMSE, RZF and MR."""
    from cfperf.cli.comparison_request import run_request

    run_request(_create_request(source, options, answer))


def _create_request(source: str, options: Options, answer: Answer | None) -> "ComparisonRequest":
    from cfperf.cli.comparison_request import ComparisonRequest
    from cfperf.pipeline.beamforming_adapter import BeamformingAdapter

    problem, solver, common = options.problem, options.solver, options.shared_solver
    constants = vars(options.shared_constants) | vars(options.constants)
    sizes = {name: getattr(problem, name) for name in ("ap_antennas", "user_antennas", "side")}
    return ComparisonRequest(
        adapter=BeamformingAdapter(
            conjugate=problem.conjugate,
            streams=solver.streams,
            starts=solver.starts,
            tol=common.tol,
            max_iterations=common.max_iterations,
            threads=common.threads,
            model=common.model,
        ),
        source=source,
        selection=options.selection,
        variable=problem.channel,
        scenario_sizes=sizes,
        constants=constants | {"estimate": problem.estimate},
        methods=solver.method,
        device=common.device,
        sharding=options.sharding,
        output=options.output,
        answer=answer,
    )
