"""Search a space of your own: SUNets for a small network, on a budget of inference work."""

from dataclasses import dataclass

from cfperf import learn, search
from cfperf.experiments.searching import candidate_table, search_and_draw

SOLVES, WIDTHS, DEPTHS = (2, 3, 4), (4, 8, 12), (0, 1, 2)


@dataclass(frozen=True, kw_only=True)
class SmallSUNets(search.Space):
    def genes(self):
        return [len(SOLVES), len(WIDTHS), len(DEPTHS)]

    def decode(self, genome):
        solves, width, depth = genome
        return {"solves": SOLVES[solves], "width": WIDTHS[width], "depth": DEPTHS[depth]}

    def valid(self, genome):
        architecture = self.decode(genome)
        return architecture["width"] >= 4 * architecture["depth"]

    def cost(self, architecture):
        """An invented processor, on which a solve takes 900 cycles and a weight one."""
        weights = architecture["width"] ** 2 * (1 + architecture["depth"])
        return architecture["solves"] * (900 + weights)


network = {"aps": 4, "ap_antennas": 4, "users": 8, "user_antennas": 2, "side": 300}
space = SmallSUNets(
    base=learn.configure("sunet", **network, strongest=0, weight_decades=0, steps=30),
    search=search.Search(objective="front", population=4, generations=2, candidate_steps=6),
    metric="percent",
    cost_unit="cycles",
)
result = search_and_draw(space, "runs/your-own", max_cost=4500, log=print)
print(candidate_table(result, result.front))
print(learn.load("runs/your-own").settings)
