"""Runs one job in a folder, kills it at seeded points, and resumes it after each. Prints JSON.

Each attempt is a fork, which spares it the imports.
"""

import json
import os
import random
import signal
import sys
from pathlib import Path

import shortcuts
from scripted import Script, run
from scripted_agent import AgentScript

import featopt
import featopt.api
from featopt.modules.adapter import describe_request
from featopt.store.cache import digest

shortcuts.take()
KILLS = 20
method, folder = sys.argv[1], Path(sys.argv[2])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Logged(AgentScript if method == "autoqual" else Script):
    def complete(self, request):
        with self.log.open("a") as log:
            print(digest(describe_request(request)), file=log)
        if len(self.requests) >= self.fatal_request:
            die()
        return super().complete(request)


def attempt(name, fatal_request=10**9, fatal_rename=None):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    renames, replace = iter(range(99)), Path.replace
    Path.replace = lambda *paths: die() if next(renames) == fatal_rename else replace(*paths)
    # With no identity the model has no cache on disk, so only the run folder can help.
    script = Logged(log=folder / f"{name}.log", fatal_request=fatal_request)
    run(script, method=method, run_dir=folder / name)
    os._exit(0)


def outcome(name):
    result, sent = featopt.load(folder / name), (folder / f"{name}.log").read_text().split()
    return {
        "features": [each.model_dump() for each in result.features],
        "holdout": result.holdout.model_dump(),
        "counts": [result.cost.reads, result.cost.tokens, len(result.trials)],
        "requests": sorted(set(sent)),
    }, len(sent)


attempt("whole")
whole, needed = outcome("whole")
chance = random.Random(0)
endings = [attempt("killed", chance.randint(1, needed // KILLS)) for _ in range(KILLS - 1)]
endings += [attempt("killed", fatal_rename=1), attempt("killed")]
resumed, sent = outcome("killed")
print(json.dumps([whole, resumed, sent - needed, endings]))
