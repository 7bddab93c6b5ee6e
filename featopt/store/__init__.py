"""The cache, the journal and the memory of tasks."""
