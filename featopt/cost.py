"""What a run has used."""

import pydantic


class Cost(pydantic.BaseModel):
    """A read is one distinct (feature, text) value that the run needed, cached or not."""

    seconds: float = 0
    reads: int = 0
    cached_reads: int = 0
    missing_reads: int = 0
    tokens: int = 0  # of prompts and replies that went to a model; a cached one adds none
