"""`result.explore()`: reading, checking and editing features in a notebook."""
