"""`featopt.Pooled`: the parameters, joined to the search that they set."""

from featopt.search.base import Discovery, Problem
from featopt.search.pooled.parameters import PooledParameters
from featopt.search.pooled.rounds import PooledSearch


class Pooled(PooledParameters, frozen=True):
    """Settings of `method="pooled"`, the default search.

    A setting that you leave out follows the effort. Three numbers in brackets are its values at
    quick, standard and thorough. Where texts average over 200 characters, quick reads fewer rows,
    down to a third.

    Attributes:
        n_features: The most features to list (10). With over 8 classes, 1.5 a class, up to 100.
        rounds: Rounds of trials (3, 3, 4). With over 8 classes, quick has one.
        trials: The most trials in a round (4, 10, 24). Each asks one source for candidates.
        reflect: Whether the LM revises its instruction between rounds. Off at quick, except
            for a `DatasetOptimizer`.
        mined_sets: Trials in a round that name mined patterns (3, 4, 6).
        patterns_per_set: Patterns named in each of those (4, 8, 8), or more for a long list.
        uniform_sets: Trials in a round in which the LM proposes from labelled texts (0, 2, 6).
        signs_per_label: Signs of each label that the LM lists from the task alone (0, 8, 10).
            Not used with over 8 classes.
        personas: Experts in whose role it lists more signs (0, 2, 4).
        opposites: Features for which a trial tries opposite and wider statements (5, 8, 10).
            With over 8 classes, 0.
        key_words: Whether exact word features fill the places that statements leave. On only
            with over 8 classes.
        text_statistics: How many built-in measures of length and style may compete (8).
        code_tools: Code features that the LM writes (0, 0, 8).
        propose_rows: Rows that the search sees beside the fitted ones (1,000, 3,000, 5,000).
        screen_rows: A candidate's first reads (48, 96, 192).
        select_rows: Rows that score candidates, and the reads of a listed one (192, 512, 1,024).
        error_rows: The worst explained rows, from which examples are drawn (60, 256, 512).
        fit_rows: Rows that fit the linear model (512, 2,000, 4,000).
        holdout_rows: The size of the default holdout (385, 1,068, 4,269).
        rate_features: Whether the LM rates each candidate's interpretability. Off at quick.
        score_weight: The weight of a trial's score against its interpretability (0.75).
        reasoning_chars: The longest reasoning or feedback (160, 2,000, 2,000).
        windows: How many windows of a long text an entailment reader takes (1, 8, 16).
        memory: A `Memory`, or its folder. The run starts from similar tasks in it, and adds its
            own features, except any that quote a text.
        recalled_tasks: How many tasks to start from (2, 3, 4). With 0, the run only adds its own.
        encoder: "frozen" or "trained" also fits a model on the features and an encoder's vector.
        encoder_model: That encoder's name or folder. Defaults to all-MiniLM-L6-v2.
        proposer_lm: The model that proposes, in place of `lm`.
        scorer_lm: The model that rates interpretability, in place of `lm`.
        reflector_lm: The model that writes feedback and instructions, in place of `lm`.
        proposer_thinking: Turns on the proposer's thinking mode.
        scorer_thinking: Likewise for the scorer.
        reflector_thinking: Likewise for the reflector.
    """

    def search(self, problem: Problem) -> Discovery:
        return PooledSearch(self, problem).run()
