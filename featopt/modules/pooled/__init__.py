"""The pooled method's own DSPy modules."""
