"""The sources that a search's settings ask for."""

from featopt.data.languages import ENGLISH
from featopt.data.task import FEW_LABELS
from featopt.features.feature import Rejection
from featopt.modules import FeatureProposer
from featopt.search.base import Problem
from featopt.search.pooled.mining import Miner
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.siblings import Siblings
from featopt.search.pooled.sources.base import Source
from featopt.search.pooled.sources.by_field import ByField
from featopt.search.pooled.sources.ideas import Examples, Signs
from featopt.search.pooled.sources.naming import Naming
from featopt.search.pooled.sources.patterns import MinedPatterns, Renamings
from featopt.search.pooled.sources.revisions import Revisions
from featopt.search.pooled.sources.translated import Translated


def sources_for(
    settings: PooledParameters, problem: Problem, miner: Miner, rejected: list[Rejection]
) -> list[Source]:
    """In the order of their first trials. `Examples` comes last."""
    role, passages, sources = settings.role("proposer", problem), miner.passages, list[Source]()
    if settings.mined_sets:
        naming, size = Naming(problem, passages, role, rejected), settings.patterns_per_set
        sources += [MinedPatterns(miner, naming, size), Renamings(naming, size)]
    if settings.opposites:
        siblings = Siblings(problem.propose.texts)
        sources.append(Revisions(role, siblings, settings.opposites, problem.spec.steering))
    views = [] if problem.earlier else problem.personas(role, settings.personas)
    has_few_labels = len(problem.spec.label_wordings) <= FEW_LABELS
    if settings.signs_per_label and has_few_labels and not (settings.student or problem.earlier):
        sources.append(Signs(problem, role, settings.signs_per_label, ["", *views]))
        views = []
    proposer = settings.student or FeatureProposer(
        reasoning_chars=settings.reasoning_chars, statements_only=problem.needs_statements
    )
    sources.append(Examples(problem, role, proposer, settings.error_rows, views))
    if (language := problem.spec.languages.task) != ENGLISH:
        sources = [Translated(each, role, language) for each in sources]
    fields = problem.spec.fields
    return [ByField(each, fields) for each in sources] if fields else sources
