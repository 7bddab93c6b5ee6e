"""Checked rows, their splits, and the task in words."""
