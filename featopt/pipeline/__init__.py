"""One run: from a config, through the search, to the final model and its holdout score."""
