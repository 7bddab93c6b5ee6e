"""Linear models, scores and statistics on arrays. Nothing here calls a language model."""
