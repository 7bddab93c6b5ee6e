"""Feature definitions, and their values as columns."""
