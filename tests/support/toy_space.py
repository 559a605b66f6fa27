"""Spaces over the toy task. As a program, it runs a search that is killed during an evaluation."""

import os
import signal
import sys
from dataclasses import dataclass

from cfperf import search
from support.toy_task import TOY


@dataclass(frozen=True, kw_only=True)
class ToySpace(search.Choices):
    """Notes each training in the file `training_log`. The fault "crash" kills the process."""

    training_log: str = os.devnull
    fatal_evaluation: int = 0

    def inherit(self, teacher, student, fill):
        with open(self.training_log, "a+") as training_log:
            print(
                student.settings.width, student.settings.fault_step, file=training_log, flush=True
            )
            training_log.seek(0)
            count = len(training_log.readlines())
        if student.settings.fault == "crash" or 0 < count == self.fatal_evaluation:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().inherit(teacher, student, fill)


def make_toy_space(choices=None, **fields):
    return ToySpace(
        base=TOY,
        search=search.Search(population=4, generations=2, candidate_steps=4),
        choices=choices or {"width": range(1, 9), "fault_step": (0, 1, 2)},
        **fields,
    )


if __name__ == "__main__":
    directory, training_log, fatal = sys.argv[1:]
    search.evolve(
        make_toy_space(training_log=training_log, fatal_evaluation=int(fatal)),
        directory,
        objective="front",
    )
