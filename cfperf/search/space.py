"""Search spaces: the encoding of a family of networks as genomes."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from torch import Tensor

from cfperf.learn import Config, Task
from cfperf.learn.settings import get_field_types, require_known_setting
from cfperf.search.mapping import map_weights
from cfperf.search.settings import Search

#: An integer for each gene, from 0.
Genome = tuple[int, ...]
#: Settings of the space's `Config`, by name, as JSON can hold them.
Architecture = dict[str, Any]

_MAX_CHECKED_COMBINATIONS = 200


@dataclass(frozen=True, kw_only=True)
class Space(ABC):
    """A family of networks. Define `genes` and `decode`; the other methods have defaults.

    `base` is the teacher's training run. A candidate is `base` with the settings of its
    architecture, trained briefly from the teacher's weights. Users change `base`, so read sizes
    from it in the methods. A space is pickled on its way to the workers.

    Attributes:
        base: the teacher's training configuration.
        search: the settings of the search.
    """

    base: Config
    search: Search = field(default_factory=Search)
    #: The validation metric to maximise. None stands for minus the loss.
    metric: str | None = None
    #: What `cost` counts, for tables and plots.
    cost_unit: str = "parameters"

    @abstractmethod
    def genes(self) -> Sequence[int]:
        """Return the number of values of each gene: all 2 for a binary genome."""

    @abstractmethod
    def decode(self, genome: Genome) -> Architecture:
        """Return the settings of a valid genome. Equal results are evaluated only once."""

    def valid(self, genome: Genome) -> bool:
        """Whether `genome` encodes a network. Invalid genomes do not count as evaluations."""
        return True

    def sample(self, random: np.random.Generator) -> Genome:
        """Draw a genome. Where valid ones are rare, repair it here."""
        return tuple(random.integers(self.genes()).tolist())

    def cost(self, architecture: Architecture) -> float | None:
        """Count the cost of using the network. None stands for its number of parameters."""
        return None

    def config(self, architecture: Architecture) -> Config:
        """Return the full training run of an architecture."""
        return self.base.override(**architecture)

    def inherit(self, teacher: Mapping[str, Tensor], student: Any, fill: float) -> list[str]:
        """Map the teacher's `state_dict` into a new model, and return what `map_weights` does."""
        return map_weights(teacher, student, fill=fill)

    def infer(self, task: Task[Any], model: Any) -> None:
        """Do the work that is timed when the cost is "time"."""
        task.validate(model)

    def fitness(self, validation: Mapping[str, float]) -> float:
        """Return the value to maximize: the `validation` entry `metric`, or the negative loss."""
        if self.metric is None:
            return -validation["loss"]
        if self.metric not in validation:
            raise ValueError(f"metric is {self.metric!r}, but there are {', '.join(validation)}")
        return validation[self.metric]

    def check(self) -> None:  # noqa: B027
        """Raise ValueError, before the search starts, if the space does not suit `base`."""

    def plain(self) -> dict[str, Any]:
        """Return the identity of this space, which a resumed search must match."""
        return {"metric": self.metric, "genes": [int(count) for count in self.genes()]}

    def override(self, **overrides: Any) -> Self:
        """Change settings of `search` or else of `base`, by name. `seed` is the search's."""
        search_settings = get_field_types(Search)
        known_names = [
            *search_settings,
            *(key for t in self.base.tables().values() for key in get_field_types(type(t))),
        ]
        for name in overrides.keys() - vars(self.base):
            require_known_setting(name, known_names, "the search")
        changes = {name: overrides.pop(name) for name in search_settings if name in overrides}
        search = dataclasses.replace(self.search, **changes)
        return dataclasses.replace(self, search=search, base=self.base.override(**overrides))


@dataclass(frozen=True, kw_only=True)
class Choices(Space):
    """A gene for each of some settings, as in ``choices={"width": (8, 16), "depth": (1, 2,
    3)}``.

    Combinations that the `Config` rejects are not valid. To count a cost, subclass this and
    define `cost`; `self.config(architecture)` has all the settings. If one setting makes another
    irrelevant, give the latter a fixed value in `decode`.

    Attributes:
        base: the teacher's training configuration.
        search: the settings of the search.
        choices: the allowed values of each searched setting.
    """

    choices: Mapping[str, Sequence[Any]]

    def __post_init__(self) -> None:
        if not self.choices:
            raise ValueError("choices must name at least one setting")
        for name, values in self.choices.items():
            self.base.table_of(name)
            if not isinstance(values, list | tuple | range) or not values:
                raise ValueError(f"the choices of {name} must be a list of values, not {values!r}")

    def genes(self) -> list[int]:
        return [len(values) for values in self.choices.values()]

    def decode(self, genome: Genome) -> Architecture:
        pairs = zip(self.choices.items(), genome, strict=True)
        return {name: values[gene] for (name, values), gene in pairs}

    def valid(self, genome: Genome) -> bool:
        return self._get_validation_error(self.decode(genome)) is None

    def plain(self) -> dict[str, Any]:
        return super().plain() | {name: list(values) for name, values in self.choices.items()}

    def _get_validation_error(self, architecture: Architecture) -> str | None:
        try:
            self.config(architecture)
        except ValueError as error:
            return str(error)
        return None

    def check(self) -> None:
        """Raise ValueError for a choice that is invalid in every combination."""
        for name, values in self.choices.items():
            for value in values:
                if (error := self._get_validation_error({name: value})) is None:
                    continue
                rows = itertools.product(*{**self.choices, name: [value]}.values())
                combinations = (dict(zip(self.choices, row, strict=True)) for row in rows)
                if all(
                    map(
                        self._get_validation_error,
                        itertools.islice(combinations, _MAX_CHECKED_COMBINATIONS),
                    )
                ):
                    raise ValueError(f"the choice {name} = {value!r} is never valid: {error}")
