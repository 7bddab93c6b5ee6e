"""From a list of features and their values to the final model and its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from featopt.evaluation.importance import importance_of
from featopt.evaluation.linear import fit_linear
from featopt.evaluation.metrics import Metric
from featopt.evidence import score_holdout
from featopt.features.encoding import all_columns, chance_columns
from featopt.features.feature import Feature
from featopt.features.statistics import TEXT_STATISTICS
from featopt.hybrid import Hybrid, fit_hybrid, open_encoder
from featopt.readers.base import ReaderRecord
from featopt.search.base import Method
from featopt.store.rows import Rows

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import SentenceEncoder

_MOST_CLASSES_PER_COLUMN = 3


def by_position(values: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Values on `rows.fit`, indexed and ordered as the user's input."""
    return values.set_axis(rows.fit.rows).sort_index()


@dataclass(frozen=True)
class Fitter:
    """What stays the same when a result's features are edited."""

    metric: Metric
    seed: int
    values_are_soft: bool
    encoder: "SentenceEncoder | None"
    train_encoder: bool

    @classmethod
    def of(cls, settings: Method, metric: Metric, seed: int, reader: ReaderRecord) -> "Fitter":
        encoder = open_encoder(settings.encoder_model) if settings.encoder else None
        return cls(metric, seed, reader.is_soft, encoder, settings.encoder == "trained")

    def __call__(
        self, features: list[Feature], values: pd.DataFrame, rows: Rows, look: int = 1
    ) -> tuple[dict[str, Any], Hybrid | None]:
        """The fields of a RunRecord that follow from the values on `rows.fit`, and the hybrid.

        `look` counts this scoring of the holdout and those before it.
        """
        numbers, fit = values.to_numpy(), rows.fit
        chances = chance_columns(features, self.values_are_soft)
        model = fit_linear(numbers, fit.targets, len(fit.classes), chances)
        hybrid = None
        if self.encoder:
            hybrid = fit_hybrid(
                self.encoder, self.train_encoder, model, numbers, fit, self.metric, self.seed
            )
        holdout = score_holdout(rows, values, model, hybrid, self.metric, self.seed)
        return {
            "model": model,
            "hybrid": hybrid.record if hybrid else None,
            "importance": importance_of(features, model, numbers, fit.targets),
            "holdout": holdout.model_copy(update={"looks": look}) if holdout else None,
        }, hybrid


def cautions(found: list[Feature], required: list[Feature], n_classes: int) -> Iterator[str]:
    if n_classes > _MOST_CLASSES_PER_COLUMN * len(all_columns(found)):
        yield (
            f"The classes ({n_classes}) far outnumber the features ({len(found)}), so "
            "expect the model to confuse similar classes."
        )
    if written := [x.name for x in found if x.code and x not in (*required, *TEXT_STATISTICS)]:
        yield f"A model wrote the `code` of {', '.join(written)}. Check that it does what it says."
