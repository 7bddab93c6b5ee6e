"""New results from a finished one: refit, search on, review, change the reader, distil."""
