"""The command line, and the work behind its commands: fit, eval and bench."""

import os

# It sets the variables that ONNX Runtime and the hub read when they are first imported.
import clingate_server  # noqa: F401

# A request's arrays are small. Not set by the server's package, which may run in an application.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
