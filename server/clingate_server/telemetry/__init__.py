"""The sidecar's traces and metrics."""
