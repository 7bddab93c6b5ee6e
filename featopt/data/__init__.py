"""Files and columns in; checked rows and their disjoint parts; files out."""
