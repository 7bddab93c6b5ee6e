"""A DSPy program that briefs a support agent gains discovered features, and a prediction."""

from pathlib import Path

import dspy
import pandas as pd

import featopt


class Briefing(dspy.Module):
    def __init__(self, extractor):
        super().__init__()
        self.extract = extractor  # the new step
        self.write = dspy.Predict(
            dspy.Signature("message, signs -> feedback", "Tell the agent in one line what to do."),
            max_tokens=120,
        )

    def forward(self, text):
        found = self.extract(text)
        signs = ", ".join(name for name, value in found.features.items() if value is True)
        advice = self.write(message=text, signs=signs).feedback
        return dspy.Prediction(label=found.prediction, signs=signs, advice=advice)


rows = pd.read_csv(Path(__file__).with_name("support_messages.csv")).to_dict("records")
examples = [dspy.Example(**row).with_inputs("text") for row in rows]
trainset, valset = examples[:300], examples[300:]

# Your own proposer. The optimiser tunes its instruction by how well its features predict.
proposer = dspy.Predict(
    dspy.Signature(
        "task, examples -> features: list[str]",
        'List five short statements, each starting "The text", that are true of some examples.',
    ),
    max_tokens=200,
)
optimizer = featopt.DatasetOptimizer(
    "Will this message to a shop's support team be escalated to a manager?", effort="quick"
)
compiled = optimizer.compile(proposer, trainset=trainset, valset=valset)
print(compiled.result)
print(f"Best instruction: {compiled.signature.instructions}")

Briefing(featopt.FeatureExtractor(compiled.result)).save("briefing.json")
program = Briefing(featopt.FeatureExtractor())
program.load("briefing.json")
with dspy.context(lm=featopt.connect(), adapter=dspy.JSONAdapter()):
    print(program("You charged my card twice, and nobody answers my emails."))
