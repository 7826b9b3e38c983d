"""`clingate proxy`: a request goes from `server` to `handler`, then to a route or `upstream`."""
