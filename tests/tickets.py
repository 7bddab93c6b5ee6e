"""Made-up texts, none a copy of another, in which the scripted LM can find given words."""

import numpy as np

_FILLER = ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefghikl"), (5000, 6))]


def sentences(random, **masks):
    """Each keyword is a word, and says which texts have it."""
    rows = zip(*masks.values(), strict=True)
    found = [[word for word, has_it in zip(masks, row, strict=True) if has_it] for row in rows]
    return [" ".join(random.permutation([*random.choice(_FILLER, 6), *own])) + "." for own in found]
