"""Readers turn texts and feature definitions into values."""
