"""`clingate bench`: the sidecar beside two baselines, on the same cases in the same run."""
