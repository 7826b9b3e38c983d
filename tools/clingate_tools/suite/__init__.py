"""The suite on the public data sets: what `clingate eval --data` reports."""
