"""Python that the tests, the demo, the examples and the benchmarks share."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
