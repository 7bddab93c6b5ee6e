"""Puts another source's candidates into the task's language, before any is judged."""

from dataclasses import replace

from featopt.data.languages import is_rather, name_of
from featopt.modules.pooled.translator import StatementTranslator
from featopt.modules.role import Role
from featopt.search.pooled.admission import Candidate
from featopt.search.pooled.sources.base import Brief, Proposal, Source


class Translated:
    """The sources' schemas make a small model open in English, which keeps it on course."""

    def __init__(self, source: Source, role: Role, language: str) -> None:
        self.name, self._source, self._role, self._language = source.name, source, role, language

    def has_more(self, brief: Brief) -> bool:
        return self._source.has_more(brief)

    def propose(self, brief: Brief) -> Proposal:
        proposal = self._source.propose(brief)
        translated = self._role.ask_each(self._translated, proposal.candidates)
        pairs = zip(translated, proposal.candidates, strict=True)
        return replace(proposal, candidates=[new or old for new, old in pairs])

    def _translated(self, candidate: Candidate) -> Candidate:
        """One that the model fails to translate stays as it is."""
        feature = candidate.feature
        if not self._is_translated(feature.description):
            asked = {"statement": feature.description, "language": name_of(self._language)}
            if self._is_translated(words := StatementTranslator()(**asked).translation.strip()):
                feature = feature.model_copy(update={"description": words})
        return replace(candidate, feature=feature)

    def _is_translated(self, words: str) -> bool:
        return not words.startswith("The ") and is_rather(words, self._language)
