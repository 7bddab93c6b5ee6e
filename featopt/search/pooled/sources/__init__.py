"""The ways in which the pooled search comes by candidates."""
