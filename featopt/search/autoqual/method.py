"""`featopt.AutoQual`: the parameters, joined to the search that they set."""

from featopt.search.autoqual.agent import Agent
from featopt.search.autoqual.parameters import AutoQualParameters
from featopt.search.base import Discovery, Problem


class AutoQual(AutoQualParameters, frozen=True):
    """Settings of `method="autoqual"`; docs/explanation/autoqual.md explains each."""

    def search(self, problem: Problem) -> Discovery:
        return Agent(self, problem).run()
