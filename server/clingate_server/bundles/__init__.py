"""Bundles on disk, and the ones that ship."""
