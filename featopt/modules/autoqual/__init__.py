"""AutoQual's DSPy modules, two of which pooled also uses."""
