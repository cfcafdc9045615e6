"""DINOv2's weights from its makers' own repositories, which name the layers as the transformers library does."""

import re
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from cloudseg.models.weights import State

_NAMES = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}
_QKV = ("query", "key", "value")


@cache
def download(backbone: str) -> Path | None:
    """The file of weights for a `backbone.name`, or None if that is not one of these models."""
    found = re.fullmatch(r"tu-vit_(small|base|large)_patch14_dinov2(\.lvd142m)?", backbone)
    return Path(hf_hub_download(f"facebook/dinov2-{found[1]}", "model.safetensors")) if found else None


def with_timm_names(state: State) -> State:
    """The saved weights of transformers' `Dinov2Model`, under timm's names. Any other comes back as it is."""
    if "embeddings.position_embeddings" not in state:
        return state
    renamed = {}
    for name, value in state.items():
        for theirs, ours in _NAMES.items():
            name = re.sub(theirs, ours, name)
        renamed[name] = value
    renamed.pop("embeddings.mask_token", None)
    for name in [name for name in renamed if ".query." in name]:  # timm keeps the three projections as one.
        parts = [renamed.pop(name.replace("query", part)) for part in _QKV]
        renamed[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
