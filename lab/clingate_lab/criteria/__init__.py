"""Trains, cross-validates and certifies `inclusion` and `exclusion`."""
