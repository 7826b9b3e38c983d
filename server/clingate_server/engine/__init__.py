"""From a request to a decision: limits, cache, queue and verdict."""
