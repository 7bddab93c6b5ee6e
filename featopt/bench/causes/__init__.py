"""The benchmark of causes: its three tiers, and its leaderboard."""
