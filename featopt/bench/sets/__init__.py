"""Public data sets: where each comes from, and how it is built into a folder of tables."""
