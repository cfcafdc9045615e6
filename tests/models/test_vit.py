"""Vision transformers, checked against the transformers library's DINOv2."""

import pytest
import timm
import torch
from safetensors.torch import load_file

from cloudseg.models.encoders.dinov2 import with_timm_names
from cloudseg.models.encoders.vit import VitEncoder
from tests.models.test_build import network


def assert_same_blocks(encoder, theirs, size, blocks):
    images = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        wanted = theirs.eval()(images, output_hidden_states=True).hidden_states
        found = encoder.eval()(images)
    for block in blocks:
        assert torch.allclose(found[block].flatten(2).mT, wanted[block][:, 1:], atol=2e-3, rtol=1e-3)


def test_weights_under_the_names_of_transformers_give_the_same_features():
    from transformers import Dinov2Config, Dinov2Model

    theirs = Dinov2Model(Dinov2Config(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, image_size=56))
    for parameter in theirs.parameters():
        parameter.data.normal_(0, 0.3)
    encoder = VitEncoder("vit_small_patch14_dinov2", 3, False, embed_dim=24, depth=2, num_heads=2, img_size=56)
    theirs.save_pretrained("saved")
    encoder.model.load_state_dict(with_timm_names(load_file("saved/model.safetensors")))
    assert_same_blocks(encoder, theirs, 56, [1])


@pytest.mark.weights
def test_the_preset_gets_the_published_weights():
    from transformers import Dinov2Model

    encoder = network("backbone=dinov2_small", pretrained=True).encoder
    assert_same_blocks(encoder, Dinov2Model.from_pretrained("facebook/dinov2-small"), 518, [3, 6])


@pytest.mark.parametrize(("size", "grid"), [((64, 96), (4, 6)), ((70, 105), (4, 7)), ((5, 200), (1, 12))])
def test_any_tier_gets_the_nearest_whole_number_of_patches(size, grid):
    model = network("model=probe", "backbone.name=tu-test_vit").eval()
    assert model(torch.randn(1, 3, *size)).logits.shape == (1, 4, *grid)


def test_the_patches_cover_the_whole_image():
    """Cropping to 64x96 would lose the last rows and columns."""
    encoder = VitEncoder("test_vit", 3, False).eval()
    images = torch.zeros(1, 3, 70, 102)
    marked = images.clone()
    marked[..., -2:, -2:] = 5
    change = (encoder(marked)[1] - encoder(images)[1]).abs().sum(1)[0]
    assert divmod(int(change.argmax()), change.shape[1]) == (3, 5)


def test_local_weights_of_a_transformer_are_loaded():
    state = timm.create_model("test_vit").state_dict()
    torch.save(state, "w.pth")
    model = network("model=probe", "backbone.name=tu-test_vit", "backbone.weights=w.pth", pretrained=True)
    assert torch.equal(model.encoder.model.blocks[1].attn.qkv.weight, state["blocks.1.attn.qkv.weight"])
