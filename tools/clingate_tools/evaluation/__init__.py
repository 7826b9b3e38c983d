"""Measures a model on labelled cases. Nothing here is imported by the serving process."""
