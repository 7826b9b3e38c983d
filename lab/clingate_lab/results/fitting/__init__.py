"""Measurements of `clingate fit`."""
