"""ONNX Runtime, with its telemetry off. Everything in cloudseg that uses it gets it here."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cloudseg.system.extras import require


def onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library loads.
    runtime = require("onnxruntime", "Running an ONNX graph")
    runtime.disable_telemetry_events()
    return runtime


def open_session(graph: Path | bytes, threads: int, providers: Sequence[Any] = ("CPUExecutionProvider",)) -> Any:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle sessions would spin on the cores.
    options.log_severity_level = 3
    return runtime.InferenceSession(graph, options, list(providers))
