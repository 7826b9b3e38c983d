"""The public data sets, as labelled cases in fixed splits."""
