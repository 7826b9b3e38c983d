"""The measurements behind docs/results. `pages/` holds the words of each page."""
