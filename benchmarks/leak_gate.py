"""How many leaky and honest definitions the gate rejects, from their words alone.

    python benchmarks/leak_gate.py benchmarks/leaks/tuning.json [--no-words]

With --no-words the gate sees only the task, as for labels such as 0 and 1. The gate's
thresholds are set on tuning.json. Never set them on held_out.json.
"""

import json
import sys
from pathlib import Path

from featopt import Feature, connect
from featopt.engines.connect import DEFAULT_MODEL
from featopt.engines.helper_models import open_helper
from featopt.modules.role import Role
from featopt.search.pooled.leak_gate import LeakGate, restate_labels


def main(path, *flags):
    notes = []
    judge = open_helper("judge", None, notes) or sys.exit(f"No judge. {' '.join(notes)}")
    role = Role(connect(DEFAULT_MODEL))
    rejected = {"leaks": [], "honest": []}
    for case in json.loads(Path(path).read_bytes())["tasks"]:
        labels = [[] if "--no-words" in flags else each for each in case["labels"]]
        restated = restate_labels(role, case["task"], labels)
        for kind, verdicts in rejected.items():
            gate = LeakGate(case["task"], labels, judge.entails, None, restated)
            features = [Feature(name=f"f{at}", description=x) for at, x in enumerate(case[kind])]
            gate.examine(features)
            for feature in features:
                verdicts.append(gate.fault(feature) is not None)
                if verdicts[-1] != (kind == "leaks"):
                    print(f"Wrong for {kind}: {case['task']} {feature.description}")
    for kind, verdicts in rejected.items():
        print(f"{kind}: rejected {sum(verdicts)} of {len(verdicts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
