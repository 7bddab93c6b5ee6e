"""Models in this process. Importing a module here needs the `local` extra."""
