"""Serves what release 0.1 fitted, recertified or calibrated, with the answers that it gave.

Frozen. Those bundles hold no training text, and their certificates are for exactly this splitter,
encoder and these vetoes. A fault here is not mended: the current vetoes run on top.
"""

from clingate_server.format1.served import Served

__all__ = ["Served"]
