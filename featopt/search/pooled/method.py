"""`featopt.Pooled`: the parameters, joined to the search that they set."""

from featopt.search.base import Discovery, Problem
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.rounds import PooledSearch


class Pooled(PooledParameters, frozen=True):
    """Settings of `method="pooled"`; docs/explanation/pooled.md explains each."""

    def search(self, problem: Problem) -> Discovery:
        return PooledSearch(self, problem).run()
