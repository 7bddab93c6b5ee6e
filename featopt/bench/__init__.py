"""`featopt bench`: a grid of models, data sets, methods and seeds, on the same rows."""
