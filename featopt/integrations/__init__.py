"""featopt as a part of a scikit-learn pipeline or a DSPy program."""
