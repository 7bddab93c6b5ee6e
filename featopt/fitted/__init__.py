"""What a run leaves, and its stored form."""
