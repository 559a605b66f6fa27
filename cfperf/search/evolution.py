"""The search loop.

It keeps no state of its own. A resumed search starts again from its seed, and finds in the cache
every evaluation up to the point at which it stopped.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from cfperf import learn
from cfperf.executor import Executor
from cfperf.io.variable import translate_read_errors
from cfperf.learn.run_directory import METRICS_FILE, RESULT_FILE, lock_run_directory
from cfperf.learn.storage import read_json
from cfperf.problem.validation import validate_choice, validate_integer
from cfperf.search.breeding import OffspringGenerator
from cfperf.search.cache import Cache, get_evaluation_identity, to_json_value
from cfperf.search.candidate import Candidate
from cfperf.search.config import configure
from cfperf.search.result import FINAL_DIRECTORY, Result
from cfperf.search.space import Genome, Space
from cfperf.search.students import student
from cfperf.search.trainer import Trainer


def evolve(
    space: Space | str | PathLike[str],
    /,
    run_dir: str | PathLike[str],
    *,
    executor: Executor | None = None,
    cache: str | PathLike[str] | None = None,
    device: str = "cpu",
    threads: int = 1,
    log: Callable[[str], None] | None = None,
    progress: Callable[[Result], None] | None = None,
    **overrides: Any,
) -> Result:
    """Search a space, or resume the search that is in `run_dir`.

    Args:
        space: a `Space`, the name of one, or a TOML file.
        run_dir: gets `best.json` and the best model's `weights.safetensors`.
        executor: where training runs; by default in this process. With worker processes, even
            a candidate that crashes is only a failure.
        cache: the directory for the teacher and the evaluations, by default `run_dir/cache`.
            Searches that train their candidates alike can use one in turn.
        device: "cpu", "cuda" or "cuda:N".
        threads: thread count of each training run, independent of the worker count.
        log: takes a line for each evaluation.
        progress: is called after each generation.
        overrides: any setting of `Search`, or of the space's `base`.

    Returns:
        All evaluated candidates, the best one, and the Pareto front.

    Raises:
        ValueError: a setting is invalid, `run_dir` holds another search, or no architecture is
            valid and within `max_cost`.
        RuntimeError: the teacher's training or every evaluation failed.

    Example:
        >>> evolve("sunet", "runs/search", generations=2).best.architecture  # doctest: +SKIP
    """
    space = configure(space, **overrides)
    space.check()
    validate_choice("device", device.partition(":")[0], ("cpu", "cuda"))
    trainer = Trainer(space, device, validate_integer("threads", threads))
    result = Result(space, Path(run_dir), Path(cache or Path(run_dir, "cache")))
    if result.cache.resolve() == result.folder.resolve():
        raise ValueError("cache must be a directory other than run_dir")
    cache_identity = get_evaluation_identity(space)
    search_identity = cache_identity | {
        "search": space.search.plain(),
        "space": to_json_value(space.plain()),
    }
    with ExitStack() as resources:
        resources.enter_context(lock_run_directory(result.folder, search_identity))
        resources.enter_context(lock_run_directory(result.cache, cache_identity))
        evaluation_cache = Cache(result.cache, trainer, executor or Executor(1))
        loop = _SearchLoop(result, evaluation_cache, log or (lambda line: None))
        loop.train_teacher()
        loop.run_generations(progress or (lambda result: None))
        loop.finish_search()
    return result


@dataclass(frozen=True)
class _SearchLoop:
    result: Result
    cache: Cache
    log: Callable[[str], None]

    def train_teacher(self) -> None:
        if run_directory := self.cache.teacher_directory:
            outcome = self._run_training("the teacher", self.result.space.base, run_directory)
            if "error" in outcome:
                raise RuntimeError(f"the teacher's training failed: {outcome['error']}")
            self.result.teacher_fitness = outcome["fitness"]

    def run_generations(self, progress: Callable[[Result], None]) -> None:
        result, search = self.result, self.result.space.search
        generator = OffspringGenerator(result.space)
        for generation in range(search.generations + 1):
            size = search.population if generation else search.first_generation
            if not (size := min(size, search.budget - len(result.candidates))):
                return
            if not (genomes := generator.propose_genomes(size)):
                result.exhausted = True
                return
            new_candidates = self._evaluate_generation(genomes, generation)
            generator.select_survivors(new_candidates)
            result.candidates += new_candidates
            result.populations.append(generator.population)
            progress(result)

    def finish_search(self) -> None:
        result, space = self.result, self.result.space
        if not result.qualified:
            raise self._create_empty_search_error()
        if steps := space.search.final_steps:
            final_config = space.config(result.best.architecture).override(steps=steps)
            config = student(space, final_config, result.weights(result.best))
            result.final = self._run_training(
                "the best architecture", config, result.folder / FINAL_DIRECTORY
            )
        result.write()

    def _evaluate_generation(self, genomes: list[Genome], generation: int) -> list[Candidate]:
        candidate_by_genome: dict[Genome, Candidate] = {}
        for candidate, is_new in self.cache.evaluate(genomes, generation):
            candidate_by_genome[candidate.genome] = candidate
            if is_new:
                count = len(self.result.candidates) + len(candidate_by_genome)
                summary = f"fitness {candidate.fitness:.6g}, cost {candidate.cost:.6g}"
                self.log(
                    f"candidate {count} of {self.result.space.search.budget}, generation "
                    f"{generation}: {f'failed: {candidate.error}' if candidate.error else summary}"
                )
        return [
            candidate_by_genome[genome] for genome in genomes
        ]  # not in the order in which they finished

    def _run_training(
        self, label: str, config: learn.Config, run_directory: Path
    ) -> dict[str, Any]:
        if not (run_directory / RESULT_FILE).exists():
            self.log(
                f"training {label} for {config.training.steps} steps: "
                f"{run_directory / METRICS_FILE}"
            )
            (outcome,) = self.cache.executor.map(
                self.cache.trainer.train, [(config, run_directory)]
            )
            if outcome.error is not None:
                return {"error": outcome.error}
        stored = read_json(run_directory / RESULT_FILE, "result")
        with translate_read_errors(run_directory / RESULT_FILE):
            metrics = {name: dict(stored[name]) for name in ("validation", "test")}
        return {"fitness": self.result.space.fitness(metrics["validation"])} | metrics

    def _create_empty_search_error(self) -> Exception:
        candidates, failed = self.result.candidates, self.result.failed
        if candidates and len(failed) == len(candidates):
            for candidate in failed:  # probably a common cause, so the next run retries them
                self.cache.get_record_path(candidate.name).unlink()
            return RuntimeError(
                f"all {len(candidates)} candidates failed; the first: {failed[0].error}"
            )
        if (limit := self.result.space.search.max_cost) is not None:
            return ValueError(
                f"found no architecture within max_cost = {limit:g} {self.result.cost_unit}"
            )
        return ValueError("found no valid genome: the space's `sample` must repair what it draws")
