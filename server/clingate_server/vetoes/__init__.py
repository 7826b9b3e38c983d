"""The checks that stop an act at any threshold."""
