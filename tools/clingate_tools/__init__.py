"""The command line, and the work behind its commands: fit, eval and bench."""

# It sets the variables that numpy, ONNX Runtime and the hub read when they are first imported.
import clingate_server  # noqa: F401
