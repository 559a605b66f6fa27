"""Kills a run at each of its steps and file operations in turn, and resumes it."""

import itertools
import os
import signal
import sys
from pathlib import Path

from cfperf import learn
from support.toy_task import TOY, ToyTask, read_run_files


def die_at(moment):
    clock = itertools.count()

    def doomed(function):
        def call(*arguments):
            if next(clock) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return call

    os.fsync, os.replace = doomed(os.fsync), doomed(os.replace)
    Path.write_bytes, ToyTask.loss = doomed(Path.write_bytes), doomed(ToyTask.loss)


for moment in itertools.count():
    directory = Path(sys.argv[1], str(moment))
    if moment == 0:
        learn.train(TOY, reference := directory.with_name("reference"), threads=1)
    if (child := os.fork()) == 0:
        die_at(moment)
        learn.train(TOY, directory, threads=1)
        os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
        break
    learn.train(TOY, directory, threads=1)
    assert read_run_files(directory) == read_run_files(reference), moment
print(moment)
