"""The neural networks, the analytics that label their training data, and the service that runs the networks."""

import os

# By default ONNX Runtime stores a device identifier and sends telemetry to its vendor. A camera's PC must not do that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
