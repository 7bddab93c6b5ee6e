"""Stands in for SemAxis: notes what it was given, and names two words."""

import json
import os
from pathlib import Path
from types import SimpleNamespace


class SupervisedTransformer:
    def __init__(self, note, **_):
        self.note = Path(note)

    def fit(self, texts, labels):
        self.note.write_text(json.dumps({"rows": len(texts), "url": os.environ["OPENAI_BASE_URL"]}))
        self.features_ = [f"This text says {word}" for word in ("refund", "broken")]
        self.feature_meta_ = [SimpleNamespace(positive="urgent")] * 2
