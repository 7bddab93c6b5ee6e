"""Budget, cost, progress and concurrency."""
