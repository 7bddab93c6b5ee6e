"""Turns each of another source's candidates into one for each field of the rows."""

from collections.abc import Sequence
from dataclasses import replace

from featopt.data.fields import in_each_field, scope_of
from featopt.search.pooled.sources.base import Brief, Proposal, Source


class ByField:
    def __init__(self, source: Source, fields: Sequence[str]) -> None:
        self.name, self._source, self._fields = source.name, source, fields

    def has_more(self, brief: Brief) -> bool:
        return self._source.has_more(self._plain(brief))

    def propose(self, brief: Brief) -> Proposal:
        proposal, candidates = self._source.propose(self._plain(brief)), []
        for each in proposal.candidates:
            for feature in in_each_field([each.feature], self._fields):
                is_whole = each.is_of_whole_text or not scope_of(feature, self._fields)[0]
                candidates.append(replace(each, feature=feature, is_of_whole_text=is_whole))
        return replace(proposal, candidates=candidates)

    def _plain(self, brief: Brief) -> Brief:
        """A source revises a statement without its field."""
        chosen, near_misses = (
            [scope_of(x, self._fields)[1] for x in own] for own in (brief.chosen, brief.near_misses)
        )
        return replace(brief, chosen=chosen, near_misses=near_misses)
