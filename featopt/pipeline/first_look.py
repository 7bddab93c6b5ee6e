"""What plain statistics say of the training rows, shown while the models are still loading."""

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.splits import folds, sample
from featopt.data.task import FEW_LABELS
from featopt.evaluation.baselines import held_out_outputs, tfidf_vectors
from featopt.evaluation.decision import best_priors
from featopt.evaluation.metrics import Metric
from featopt.evaluation.residual import Residual, outcomes
from featopt.search.pooled.selection import MIN_EVIDENCE
from featopt.search.pooled.terms import Terms

_MAX_ROWS, _MAX_CHARS = 1000, 2000
_TERMS = 6  # a label
_STRENGTH = 3.0  # the inverse penalty


def first_look(train: Dataset, metric: Metric, seed: int) -> list[str]:
    data = sample(train, _MAX_ROWS, seed, balanced=False)
    texts, target = [text[:_MAX_CHARS] for text in data.texts], data.target
    vectors = data.inputs(tfidf_vectors(texts, texts[:1])[0])
    outputs = held_out_outputs(data, vectors, folds(data), _STRENGTH)
    outputs = target.with_priors(outputs, best_priors(data, outputs, metric))
    shuffled = np.random.default_rng(seed).permutation(outputs)
    score, chance = (metric.score(data.targets, x, data.weights) for x in (outputs, shuffled))
    lines = [
        f"On training rows, TF-IDF scores {score:z.2f} ({metric.name}), and chance {chance:z.2f}."
    ]

    terms = Terms(texts)
    scores = Residual(outcomes(data)).z_scores(terms.holds.T.astype(float))
    scores = np.hstack([-scores, scores]) if scores.shape[1] < len(target.poles) else scores
    for pole, own in list(zip(target.poles, scores.T, strict=True))[:FEW_LABELS]:
        best = [at for at in np.argsort(-own, kind="stable")[:_TERMS] if own[at] >= MIN_EVIDENCE]
        if best:
            lines.append(
                f"  Terms that go with {pole}: {', '.join(terms.spellings[x] for x in best)}"
            )
    return lines
