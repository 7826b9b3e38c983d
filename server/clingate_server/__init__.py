"""The clingate sidecar and its model."""

import os

# Both libraries report usage to their makers unless told otherwise before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# A request's texts are small. A thread pool would only cost time, and ignore CPU limits.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
