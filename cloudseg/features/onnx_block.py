"""A frozen block of a vision transformer, run by ONNX Runtime on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from timm.layers import DropPath, Mlp
from timm.models import vision_transformer as vit
from torch import nn

from cloudseg.runtime.onnx_sessions import open_session
from cloudseg.system.threads import cores

_LEAST_WIDTH = 384
"""A narrower transformer is quick as it is, and has less to spare for rounding."""
_PLAIN_PARTS = (vit.Block, vit.Attention, vit.LayerScale, Mlp, nn.LayerNorm, nn.Linear, nn.GELU)
_IDLE_PARTS = (nn.Identity, nn.Dropout, DropPath)

# Exporting a network takes torch several seconds, and leaves its attention unfused. So the graph is written out.
_GRAPH = """
<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
block (float[1, tokens, {width}] x) => (float[1, tokens, {width}] y) {{
    normed1 = LayerNormalization <epsilon: float = {epsilon:.9f}> (x, norm1_weight, norm1_bias)
    qkv_product = MatMul(normed1, qkv_weight)
    qkv = Add(qkv_product, qkv_bias)
    q, k, v = Split <axis = -1, num_outputs = 3> (qkv)
    attended = com.microsoft.MultiHeadAttention <num_heads = {heads}> (q, k, v)
    proj_product = MatMul(attended, proj_weight)
    proj = Add(proj_product, proj_bias)
    middle = Add(x, proj)

    normed2 = LayerNormalization <epsilon: float = {epsilon:.9f}> (middle, norm2_weight, norm2_bias)
    fc1_product = MatMul(normed2, fc1_weight)
    fc1 = Add(fc1_product, fc1_bias)
    hidden = Gelu(fc1)
    fc2_product = MatMul(hidden, fc2_weight)
    fc2 = Add(fc2_product, fc2_bias)
    y = Add(middle, fc2)
}}
"""


def is_plain_block(layer: Any) -> bool:
    """Whether a layer computes what the graph does, as the blocks of DINOv2, DeiT and the first ViT do."""
    if type(layer) is not vit.Block or not all(
        isinstance(each, _PLAIN_PARTS + _IDLE_PARTS) for each in layer.modules()
    ):
        return False
    norms = [each for each in layer.modules() if isinstance(each, nn.LayerNorm)]
    linears = [each for each in layer.modules() if isinstance(each, nn.Linear)]
    has_biases = all(each.bias is not None for each in (*norms, *linears))
    return len(norms) == 2 and len(linears) == 4 and has_biases and linears[0].in_features >= _LEAST_WIDTH


def graph_of(block: Any) -> Any:
    """A plain block as an ONNX model. Its layer scales go into the weights before them."""
    import onnx.parser

    attention, mlp = block.attn, block.mlp
    sizes = {"width": attention.qkv.in_features, "heads": attention.num_heads, "epsilon": block.norm1.eps}
    model = onnx.parser.parse_model(_GRAPH.format(**sizes))
    layers = {"norm1": block.norm1, "qkv": attention.qkv, "proj": attention.proj}
    layers |= {"norm2": block.norm2, "fc1": mlp.fc1, "fc2": mlp.fc2}
    scales = {"proj": getattr(block.ls1, "gamma", 1), "fc2": getattr(block.ls2, "gamma", 1)}
    for name, layer in layers.items():
        for kind, values in layer.named_parameters():
            scaled = (values.t() * scales.get(name, 1)).detach().numpy()
            model.graph.initializer.append(onnx.numpy_helper.from_array(scaled, f"{name}_{kind}"))
    return model


class OnnxBlock:
    """Takes the place of a block's `forward`. In int8, the first tokens that it gets decide how channels are scaled."""

    def __init__(self, block: nn.Module, int8: bool) -> None:
        self.block = block
        self.int8 = int8
        self.graph = b""
        self.session = cache(lambda threads: open_session(self.graph, threads))

    def __call__(self, tokens: torch.Tensor, **no_mask: Any) -> torch.Tensor:
        """Images go one at a time, so that each is rounded alone. With one for each core, no core waits for another."""
        images = tokens.float().contiguous().numpy()[:, None]
        self.graph = self.graph or self._built(images[0])
        session = self.session(max(1, cores() // len(images)))
        with ThreadPoolExecutor(cores(), thread_name_prefix="cloudseg") as pool:
            return torch.from_numpy(np.concatenate(list(pool.map(lambda x: session.run(None, {"x": x})[0], images))))

    def _built(self, example: np.ndarray) -> bytes:
        from cloudseg.runtime.int8 import in_int8

        model = graph_of(self.block)
        return bytes(((self.int8 and in_int8(model, {"x": example})) or model).SerializeToString())
