"""A result for people: text, tables, plots and one page that holds them all."""
