"""`clingate bench`: the gate beside three baselines, on the same cases in the same run."""
