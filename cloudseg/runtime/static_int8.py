"""Rewriting an ONNX graph so that its convolutions run in 8-bit integers, with ranges that some images have shown."""

import logging
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from cloudseg.runtime.onnx_sessions import onnx_runtime

_BETWEEN = ("Add", "Concat", "MaxPool", "Relu", "Resize")
"""These stay in integers too where they lie between two convolutions, which spares converting there and back."""


def write_in_int8(file: Path, out: Path, inputs: Sequence[np.ndarray], kept: float) -> bool:
    """Returns False, and writes nothing, if the graph has too few convolutions.

    `inputs` are batches of images, and `kept` is the share of the convolutions, from the first on, that stay in fp32.
    """
    onnx_runtime()
    import onnx
    from onnxruntime import quantization

    model = onnx.load(file)
    nodes = list(model.graph.node)
    places = [at for at, node in enumerate(nodes) if node.op_type == "Conv"]
    if len(places) < 2:
        return False
    # The last convolution gives the logits, which need finer steps.
    chosen = [
        node.name for node in nodes[places[int(kept * len(places))] : places[-1]] if node.op_type in ("Conv", *_BETWEEN)
    ]
    feeds = ({"images": each} for each in inputs)
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            model,
            out,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            nodes_to_quantize=chosen,
            per_channel=True,
            reduce_range=True,  # With eight bits for the weights, a CPU that has only AVX2 would overflow.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
        )
    finally:
        logging.disable(logging.NOTSET)
    return True
