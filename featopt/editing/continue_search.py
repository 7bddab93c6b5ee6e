"""More rounds of a finished search, on the same rows."""

from dataclasses import replace
from functools import partial

import dspy

from featopt.editing.base import Change, Editor
from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import reopen_helpers
from featopt.engines.trust import check_allowed
from featopt.errors import InputError
from featopt.fitted.state import State
from featopt.pipeline.config import check_can_hold, whole_number
from featopt.pipeline.final_reads import STOPPED_EARLY, search_and_read, with_unlabelled_read
from featopt.pipeline.models import resolve_models
from featopt.readers.base import Reader
from featopt.readers.joint import JointReader
from featopt.readers.value_source import ValueSource
from featopt.runtime import context, progress
from featopt.runtime.budget import Budget, Meter, check_budget
from featopt.search.base import Method, Problem
from featopt.search.evaluator import Evaluator


def continue_search(
    editor: Editor, rounds: int, lm: "ModelSource | None", budget: Budget | None
) -> State:
    if editor.state.distilled or editor.record.reader.kind == JointReader.kind:
        raise InputError(
            "This result reads a finished list of features. To search on, first call "
            'refit(layout="separate").'
        )
    meter = Meter(check_budget(budget), editor.cost, editor.started)
    check_can_hold(meter.budget, editor.settings)
    rounds, notes = whole_number("rounds", rounds, 1), list[str]()
    # Edits may have filled the list, and the search needs a place to compete for.
    most = max(editor.settings.n_features, len(editor.spec.required) + 1)
    settings = _with_models(editor, lm).model_copy(update={"n_features": most})
    helpers = partial(reopen_helpers, editor.record.helpers, notes)
    models = resolve_models(settings, lm, None, helpers, notes, opened=editor.state.reader())
    with (
        progress.display(verbose=editor.state.live.verbose),
        models.closed_on_error(),
        context.using(meter=meter),
    ):
        values, judge = _knowing_source(editor, models.reader), models.helpers.judge
        problem = Problem(
            spec=editor.spec,
            propose=editor.rows.propose,
            select=editor.rows.select,
            final=editor.rows.searched,
            evaluator=Evaluator(values, judge, editor.metric, editor.spec.class_shares, notes),
            embed=models.helpers.embedder,
            recalled=[],
            lms=models.lms,
            seed=editor.record.seed,
            earlier=editor.record.discovery if editor.record.discovery.trials else None,
        )
        more = settings.for_more_rounds(rounds)
        found = search_and_read(more, problem, editor.rows, meter, editor.state.features)
        found = with_unlabelled_read(found)
        rows, features, source = found.rows, found.discovery.features, found.problem.values
        if len(rows.holdout or ()) < len(editor.rows.holdout or ()):
            rows = replace(rows, baselines={})  # they are of the whole holdout
        notes += source.problems(features)
        if (names := models.names) != editor.record.models:
            notes.append(f"The search went on with {names['proposer']}.")
        in_words = [f"searched {rounds} more round{'s' * (rounds > 1)}"]
        is_reread = source.reader.joint and features != editor.state.features
        same = [] if is_reread else editor.state.features
        new = [each for each in features if each not in same]
        cuts = found.cuts | editor.cuts_of([each for each in features if each in same])
        change = Change(in_words, found.raw, cuts, rows, notes, new, source)
        still_true = [x for x in editor.record.notes if not x.startswith(STOPPED_EARLY)]
        updates = {"discovery": found.discovery, "read_together": [], "notes": still_true}
        return editor.after(change, editor.state, **updates)


def _knowing_source(editor: Editor, reader: Reader) -> ValueSource:
    source, rows, features = ValueSource(reader, editor.cost), editor.rows, editor.state.features
    if not editor.record.read_together:
        source.take_as_known(rows.fit.texts, features, editor.state.raw_on(rows))
        for part, raw in ((rows.holdout, rows.holdout_raw), (rows.unlabelled, rows.unlabelled_raw)):
            if part:
                source.take_as_known(part.texts, features, raw)
    return source


def _with_models(editor: Editor, lm: "ModelSource | None") -> Method:
    """The roles keep their models, unless `lm` names another for them all."""
    roles = editor.settings.roles
    if lm is None and editor.state.live.settings:
        return editor.settings
    sources = dict.fromkeys(roles) if lm is not None else editor.record.sources
    check_allowed(list(sources.values()), "lm=...")
    if lm is None and None in sources.values() and dspy.settings.lm is None:
        raise InputError("Your own dspy.LM was not saved with this result. Pass it as `lm`.")
    return editor.settings.model_copy(update={f"{role}_lm": sources[role] for role in roles})
