"""Judges a trial criterion against a record."""
