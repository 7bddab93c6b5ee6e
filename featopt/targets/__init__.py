"""Kinds of label."""
