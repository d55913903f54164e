"""Measures Octavo beside its peers. `benchmarks/run.sh --help` lists the options."""

import sys

# OpenVINO and NNCF report their use over the network unless this module fails to import.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
