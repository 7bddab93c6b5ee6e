"""The default method: mined patterns, one pool of features, and a gate against leaks."""
