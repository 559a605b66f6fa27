"""Time an operation and its baselines in the same run."""

import peak
from timing import format_duration, measure_min_seconds


class BaselineComparison:
    def __init__(self, name, benchmark):
        self.name, self.benchmark, self.seconds, self.work = name, benchmark, {}, None

    def __call__(self, ours, problem_count, work=None, **baselines):
        """Time `ours` on `problem_count` problems. A baseline is a call or (call, problem count).

        If `work` gives the `peak.Work` of `ours`, the processor's peak rates are measured too.
        """
        pairs = {
            name: baseline if isinstance(baseline, tuple) else (baseline, problem_count)
            for name, baseline in baselines.items()
        }
        pairs["cfperf"] = ours, problem_count
        probes = peak.create_probes(work) if work else {}
        seconds = measure_min_seconds({name: call for name, (call, _) in (pairs | probes).items()})
        if work:
            self.work = peak.Work(*(amount / problem_count for amount in work))
            self.peak = {name: amount / seconds[name] for name, (_, amount) in probes.items()}
        self.seconds = {name: seconds[name] / pairs[name][1] for name in pairs}
        self.benchmark.extra_info.update(self.seconds)
        self.benchmark.pedantic(ours, rounds=max(3, min(int(0.1 / seconds["cfperf"]), 200)))

    @staticmethod
    def format_table(comparisons):
        if flops := max(
            (comparison.peak["flops"] for comparison in comparisons if comparison.work), default=0
        ):
            yield f"The measured peak is {flops / 1e9:.0f} GFLOP/s in float32.\n"
        yield "| Operation | cfperf, per problem | Strongest baseline | Ratio | Fraction of peak |"
        yield "|---|---|---|---|---|"
        for comparison in comparisons:
            baseline_seconds = dict(comparison.seconds)
            ours, name = (
                baseline_seconds.pop("cfperf"),
                min(baseline_seconds, key=baseline_seconds.get),
            )
            ratio = baseline_seconds[name] / ours
            ratio_text = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.1f}"
            baseline = f"{name}, {format_duration(baseline_seconds[name])}"
            peak_fraction = "–"
            if comparison.work:
                peak_fraction = peak.format_peak_fraction(
                    comparison.work, ours, flops, comparison.peak["bandwidth"]
                )
            cells = f"`{comparison.name}`", format_duration(ours), baseline, f"{ratio_text}×"
            yield f"| {' | '.join(cells)} | {peak_fraction} |"
