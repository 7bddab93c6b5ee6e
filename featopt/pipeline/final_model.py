"""From a list of features and their values to the final model and its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from featopt.data.covariates import WEIGHT
from featopt.data.sampling import weighted
from featopt.evaluation.analysis import Analyst, ReadRows
from featopt.evaluation.association import strongest_outputs
from featopt.evaluation.importance import contrasts_of, coverage_of, importance_of
from featopt.evaluation.linear import fit_on
from featopt.evaluation.metrics import Metric
from featopt.evaluation.resampling import SIGNIFICANCE
from featopt.features.built_in import is_built_in
from featopt.features.encoding import all_columns, apply_cuts
from featopt.features.feature import Feature
from featopt.fitted.hybrid import Hybrid, fit_hybrid, open_encoder
from featopt.fitted.rows import Rows
from featopt.pipeline.baselines import score_holdout
from featopt.search.base import Method

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import SentenceEncoder

_MAX_CLASSES_PER_COLUMN = 3


def by_position(raw: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Scores on `rows.fit`, indexed and ordered as the user's input."""
    return raw.set_axis(rows.fit.rows).sort_index()


@dataclass(frozen=True)
class Fitter:
    """What stays the same when a result's features are edited."""

    metric: Metric
    seed: int
    class_shares: list[float]
    encoder: "SentenceEncoder | None"
    train_encoder: bool
    focus: int | None

    @classmethod
    def of(
        cls,
        settings: Method,
        metric: Metric,
        seed: int,
        class_shares: list[float],
        focus: int | None = None,
    ) -> "Fitter":
        encoder = open_encoder(settings.encoder_model) if settings.encoder else None
        return cls(metric, seed, class_shares, encoder, settings.encoder == "trained", focus)

    def __call__(
        self,
        features: list[Feature],
        raw: pd.DataFrame,
        cuts: dict[str, float],
        rows: Rows,
        look: int,
        were_chosen: bool,
    ) -> tuple[dict[str, Any], Hybrid | None]:
        """The fields of a RunRecord that follow from the scores on `rows.fit`, and the hybrid.

        `look` counts this scoring of the holdout and those before it. `were_chosen` says whether
        a search, or a person, chose the features having seen the fitted rows.
        """
        values, fit = (
            apply_cuts(features, raw, cuts).to_numpy(),
            rows.weighted_fit(self.class_shares),
        )
        model = fit_on(values, fit).serving(self.metric, values, fit)
        outputs, hybrid = strongest_outputs(values, fit, self.focus), None
        if self.encoder:
            hybrid = fit_hybrid(
                self.encoder, self.train_encoder, model, values, fit, self.metric, self.seed
            )
        holdout, held = None, None
        if rows.holdout is not None:
            table = apply_cuts(features, rows.holdout_raw, cuts)
            held = ReadRows(weighted(rows.holdout), table.to_numpy())
            holdout = score_holdout(rows, table, outputs, model, hybrid, self.metric, self.seed)
        read = rows.all_read(self.class_shares, values, held.values if held else values[:0])
        counted, importance = read, importance_of(features, model, read.values, read.data)
        if rows.unlabelled:
            more = apply_cuts(features, rows.unlabelled_raw, cuts).to_numpy()
            counted = rows.with_unlabelled(read, more)
            shares = coverage_of(features, model, counted.values, counted.data.covariates[WEIGHT])
            importance = {
                x: y.model_copy(update={"coverage": shares[x]}) for x, y in importance.items()
            }
        analyst = Analyst(features, model, outputs, self.metric, read, held, were_chosen, counted)
        tests = holdout.associations.values() if holdout else ()
        unconfirmed = [at for at, each in enumerate(tests) if each.p_value > SIGNIFICANCE]
        own = analyst.measuring
        contrasts = contrasts_of(features, model, own.values, own.data) if own else {}
        return {
            "cuts": cuts,
            "model": model,
            "hybrid": hybrid.record if hybrid else None,
            "importance": importance,
            "contrasts": contrasts,
            "analysis": analyst.analysis(contrasts, unconfirmed),
            "holdout": holdout.model_copy(update={"looks": look}) if holdout else None,
        }, hybrid


def model_notes(found: list[Feature], required: list[Feature], n_classes: int) -> Iterator[str]:
    if found and n_classes > _MAX_CLASSES_PER_COLUMN * len(all_columns(found)):
        yield (
            f"The classes ({n_classes}) far outnumber the features ({len(found)}), so "
            "expect the model to confuse similar classes."
        )
    if written := [x.name for x in found if x.code and not (x in required or is_built_in(x.code))]:
        yield f"A model wrote the `code` of {', '.join(written)}. Check that it does what it says."
