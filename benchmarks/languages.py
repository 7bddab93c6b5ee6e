"""How well each reader finds English statements in sentences of other languages.

    python benchmarks/languages.py READER [READER ...]

It prints the mean average precision, and the F1 at a cut of 0.5. The sentences are few, so this
tells only a reader that knows a language from one that does not.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

import featopt
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost

HERE = Path(__file__).parent
STATEMENTS = {
    "charged_twice": "The text says that the writer has been charged twice.",
    "arrived_damaged": "The text says that an item is damaged.",
    "threatens_to_leave": "The writer threatens to stop doing business.",
    "no_reply_before": "The text says that the writer has not received a response.",
    "locked_out": "The text says that the writer is unable to sign in.",
}


def main(readers):
    languages = {"de": json.loads((HERE / "german_sentences.json").read_bytes())}
    languages |= json.loads((HERE / "other_languages.json").read_bytes())
    del languages["origin"]
    features = [featopt.Feature(name=name, description=x) for name, x in STATEMENTS.items()]
    for name in readers:
        source = ValueSource(open_reader(name, "entailment", []), Cost())
        print(name)
        for language, by_cause in languages.items():
            rows = [(x, cause) for cause in (*STATEMENTS, "no_cause") for x in by_cause[cause]]
            texts, causes = zip(*rows, strict=True)
            scores = source.table(texts, features).to_numpy()
            truth = np.equal.outer(causes, list(STATEMENTS))
            precision = average_precision_score(truth, scores)
            print(
                f"  {language} {precision:.2f} {f1_score(truth, scores > 0.5, average='micro'):.2f}"
            )
        source.reader.close()


if __name__ == "__main__":
    main(sys.argv[1:])
