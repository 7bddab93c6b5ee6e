"""The recorded trials as an Optuna study, for Optuna's own plots and tables."""

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState, create_trial

from featopt.search.base import Discovery
from featopt.search.tpe import quiet_optuna


def as_study(discovery: Discovery) -> optuna.Study | None:
    if not any(discovery.instructions):
        return None
    n_sets = 1 + max((trial.example_set for trial in discovery.trials), default=0)
    choices: dict[str, optuna.distributions.BaseDistribution] = {
        "instruction": CategoricalDistribution(range(len(discovery.instructions))),
        "example_set": CategoricalDistribution(range(n_sets)),
    }
    if sources := list(dict.fromkeys(filter(None, (x.source for x in discovery.trials)))):
        del choices["example_set"]  # each trial's source makes a new one
        choices["source"] = CategoricalDistribution([*sources, ""])  # an older trial has none
    with quiet_optuna():
        study = optuna.create_study(study_name="featopt", direction="maximize")
    study.set_user_attr("instructions", discovery.instructions)
    study.add_trials(
        create_trial(
            state=TrialState.FAIL if trial.objective is None else TrialState.COMPLETE,
            value=trial.objective,
            params=trial.model_dump(include=set(choices)),
            distributions=choices,
            user_attrs={"stage": trial.stage, "features": [x.name for x in trial.features]},
        )
        for trial in discovery.trials
    )
    return study
