"""What featopt keeps on disk: the cache and saved results."""
