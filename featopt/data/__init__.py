"""Tables and lists in; checked rows and their disjoint parts out."""
