"""Applying a result to new texts: in memory, in files, or on a Ray cluster."""
