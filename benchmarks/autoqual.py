"""AutoQual at quick on real data, in the paper's measures, beside a model of length alone.

    python benchmarks/autoqual.py DATA amazon_food jigsaw

The rows are those of quality.py, with fewer to score on: a chat model reads slowly on a CPU.
"""

import argparse
from pathlib import Path

import numpy as np
from quality import SCORED_ROWS, TASKS, discover, rows_of
from sklearn.metrics import f1_score, roc_auc_score

from featopt.evaluation.baselines import length_outputs


def score_figures(targets, outputs, label_range):
    error = np.abs(outputs - targets).mean()
    return {"Spearman": spearman(targets, outputs), "MAE": error, "MAE, 0-1": error / label_range}


def class_figures(targets, outputs):
    probabilities = outputs[:, 1] if outputs.shape[1] == 2 else outputs
    return {
        "macro F1": f1_score(targets, outputs.argmax(axis=1), average="macro"),
        "AUROC": roc_auc_score(targets, probabilities, multi_class="ovr"),
    }


def figures(result, train, scored):
    """For the result's model, and for length alone."""
    classes = result.classes
    known, unseen = (
        (rows.label.map(classes.index) if classes else rows.label).to_numpy()
        for rows in (train, scored)
    )
    own = (result.predict_proba if classes else result.predict)(scored.text).to_numpy()
    length = length_outputs(train.text, known, len(classes), scored.text)
    label_range = np.ptp([*known, *unseen])
    return {
        name: class_figures(unseen, x) if classes else score_figures(unseen, x, label_range)
        for name, x in (("autoqual", own), ("length", length))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+", choices=TASKS)
    parser.add_argument("--tier", choices=SCORED_ROWS, default="validation")
    parser.add_argument("--rows", type=int, default=80)
    parser.add_argument("--reader")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="holds rows of the data")
    given = parser.parse_args()

    for name in given.sets:
        train, scored = rows_of(given.data / name, given.tier, given.rows)
        folder = given.out / f"{name}-autoqual-{given.tier}"
        options = {"method": "autoqual", "reader": given.reader, "run_dir": folder}
        with discover(name, train, scored, **options) as result:
            print(f"{name}\n{result}")
            coded = sum(bool(tool.code) for tool in result.candidates)
            print(f"Working tools: {coded} CODE, {len(result.candidates) - coded} PROMPT")
            for model, found in figures(result, train, scored).items():
                print(model, *(f"{what} {value:.3f};" for what, value in found.items()), flush=True)


if __name__ == "__main__":
    main()
