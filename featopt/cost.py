"""What a run has used."""

import pydantic


class Cost(pydantic.BaseModel):
    """A read is one distinct (feature, text) value that the run needed, cached or not."""

    seconds: float = 0
    reads: int = 0
    search_reads: int = 0  # those of `reads` that came before the final fit and the holdout
    cached_reads: int = 0
    missing_reads: int = 0
    tokens: int = 0  # of prompts and replies that went to a model; a cached one adds none
