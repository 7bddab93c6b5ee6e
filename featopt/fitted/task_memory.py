"""A run's use of a memory: what it recalls before the search, and what it leaves after."""

from collections.abc import Sequence

from featopt.data.dataset import Dataset
from featopt.engines.helper_models import Embedder
from featopt.errors import FeatoptError
from featopt.features.built_in import is_built_in
from featopt.features.feature import Feature
from featopt.fitted.record import RunRecord
from featopt.search.wording import quotes
from featopt.store.journal import current_journal
from featopt.store.memory import Experience, Memory, most_similar, remember

_SHORTEST_PRIVATE_ROW = 3  # words


def recall(
    known: Sequence[Experience], task: str, count: int, embed: Embedder | None, notes: list[str]
) -> list[Experience]:
    # By the time that a run is resumed, the memory may hold more, and even this very run.
    journal = current_journal()
    if (before := journal.get("recalled")) is None:
        recalled = most_similar(known, task, count, embed)
        journal.put({"recalled": [each.model_dump(mode="json") for each in recalled]})
    else:
        recalled = list(map(Experience.model_validate, before))
    for each in recalled:
        notes.append(f"Seeded from the memory of: {each.task.splitlines()[0]}")
    if any(each.task == task for each in recalled):
        notes.append(
            "The memory holds this same task. If that run trained on rows of this holdout, the "
            "score flatters."
        )
    return recalled


def save_experience(memory: Memory, task: str, record: RunRecord, data: Dataset) -> list[str]:
    """Returns notes for the user: a memory that cannot be written must not lose the result."""
    found = record.discovery.features
    kept = [each for each in found if is_built_in(each.code) or not _quotes_a_row(each, data)]
    notes = [f"{x.name} quotes a text, so it is not remembered." for x in found if x not in kept]
    experience = Experience(
        task=task,
        method=record.method,
        features=kept,
        mutual_information={x.name: record.importance[x.name].mutual_information for x in kept},
        metric=record.holdout.metric if record.holdout else "",
        score=record.holdout.score if record.holdout else None,
    )
    try:
        remember(memory, experience)
    except FeatoptError as error:
        notes.append(f"This task could not be added to the memory. {error}")
    return notes


def _quotes_a_row(feature: Feature, data: Dataset) -> bool:
    written = [*feature.wordings, feature.question, feature.code, *feature.values]
    return quotes(written, data.texts, _SHORTEST_PRIVATE_ROW)
