"""Several processes behind one address, since Python runs one thread at a time in each.

The sidecar keeps the listeners and the telemetry, and hands each call to a worker. So one client's
single connection reaches every core, and metrics and draining need no agreement between processes.
"""
