"""`featopt.AutoQual`: the parameters, joined to the search that they set."""

from featopt.search.autoqual.agent import Agent
from featopt.search.autoqual.parameters import AutoQualParameters
from featopt.search.base import Discovery, Problem


class AutoQual(AutoQualParameters, frozen=True):
    """Settings of `method="autoqual"`, the method of Lan et al.

    A setting that you leave out follows the effort. Four numbers in brackets are its values at
    quick, standard, thorough and paper. The paper fixes only the beam's width, the number of
    features and 2,000 rows. `holdout_rows`, `reasoning_chars`, `memory`, `recalled_tasks`, the
    encoder and each role's model and thinking are settings too, as in `Pooled`. Here the proposer
    writes hypotheses and tools, and the scorer validates the tools.

    It departs from the paper in these ways:

    - Most prompts have worked examples, without which a 1.7B model proposes only the label.
    - A rubric is a question with three described levels, and not a free prompt.
    - Code cannot import NLTK or TextBlob.
    - Mutual information is estimated jointly, as the larger of a nearest-neighbour estimate and
      a linear one. Both are too noisy for dozens of classes with a few rows each.
    - The final model is a ridge or logistic regression, and the default encoder is MiniLM.

    Attributes:
        n_features: The length of the list (5, 10, 10, 10).
        personas: Experts who propose from the task alone (2, 4, 6, 5).
        ideas_per_prompt: Hypotheses asked for at a time (3, 5, 6, 5).
        contrasts: Whether to propose from texts with high and low labels.
        examples_per_side: Texts on each side of a contrast (4, 10, 20, 20).
        example_chars: The most characters shown of each (300, 2,000, 2,000, 2,000).
        contrasted_classes: The most classes that get a contrast (3, 12, 100, 100).
        merge: Whether the LM merges the lists of hypotheses.
        hypotheses: How many the merge keeps (8, 24, 48, 40).
        tools: The kinds of tool to write: "code", "prompt" (a rubric), or both.
        validation_texts: Texts that each tool is tried on (4, 8, 12, 8).
        refinements: Rewrites of a tool that fails there (1, 2, 3, 3).
        reflections: Rounds of new hypotheses (1, 2, 4, 3).
        beam_width: The beams of the search (5).
        propose_rows: Rows that contrasts are drawn from (96, 500, 1,000, 500).
        select_rows: Rows that score the tools (96, 512, 1,500, 1,500).
        fit_rows: Rows that fit the linear model (96, 1,000, 4,000, 2,000).
        reading: "ratings" takes the expected level from the probabilities of a one-digit answer.
            "separate_json" has the reader write a number, as the paper does.
    """

    def search(self, problem: Problem) -> Discovery:
        return Agent(self, problem).run()
