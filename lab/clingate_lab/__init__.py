"""Trains the shipped bundles and measures them. It is not part of the wheel."""
