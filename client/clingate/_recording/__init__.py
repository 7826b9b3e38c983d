"""The decision log: labels, case ids, and the file."""
