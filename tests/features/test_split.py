"""A network that is split at its stored layers computes, and learns, what the whole one does."""

import pytest
import torch

from cloudseg import CloudsegError
from cloudseg.config.schema import BackboneConfig, ModelConfig
from cloudseg.features.maps import MapLayout
from cloudseg.features.split import FrozenLayers
from cloudseg.geometry.flips import FLIPS
from cloudseg.models.build import build
from cloudseg.overrides.compose import to_config

RESNET = "backbone.name=tu-test_resnet"
VIT = "backbone.name=tu-test_vit"
SIZE = (64, 96)


def split(*overrides, size=SIZE):
    config = to_config(overrides)
    torch.manual_seed(0)
    network = build(config.model, config.backbone, 3, 2, pretrained=False)
    torch.manual_seed(0)
    for name, buffer in network.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    return network, FrozenLayers(network, config.model, config.backbone, 3, size)


def end_to_end(maps):
    return torch.cat([each.flatten(1) for each in maps], dim=1)


@pytest.mark.parametrize(
    "settings",
    [
        *(f"model=light {RESNET} backbone.stored={depth}" for depth in (1, 2, 3, 4, 5, "all")),
        *(f"model={model} {RESNET} model.head=true backbone.stored=3" for model in ("unet", "fpn", "deeplabv3plus")),
        *(f"model=probe {VIT} backbone.stored={depth}" for depth in (1, 2, "all")),
        f"model=probe {RESNET} model.args.cells=3 backbone.stored=all",
        "model=unet backbone.name=resnet18 backbone.stored=2",
        "model=fpn backbone.name=mit_b0 backbone.stored=3",
        "model=light backbone.name=mobilenet_v2 backbone.stored=3",
        "model=light backbone.name=tu-test_convnext backbone.stored=3",
        "model=light backbone.name=tu-test_efficientnet backbone.stored=4",
        "model.arch=tests.plugins.Tiny backbone.stored=all",
    ],
)
def test_the_rest_has_the_outputs_and_gradients_of_the_whole(settings):
    network, frozen = split(*settings.split())
    images = torch.randn(3, 3, *SIZE)
    rest = frozen.rest().eval()
    found, wanted = rest(end_to_end(frozen(images))).logits, network.eval()(images).logits
    assert torch.allclose(found, wanted, atol=1e-4)
    for logits in (found, wanted):
        logits.square().mean().backward()
    ours, theirs = (
        {name: each.grad for name, each in model.named_parameters() if each.grad is not None}
        for model in (rest, network)
    )
    assert ours and ours.keys() == theirs.keys()
    assert all(torch.allclose(ours[name], theirs[name], atol=1e-4, rtol=1e-3) for name in ours)
    assert {*rest.state_dict(), *frozen.weights} == set(network.state_dict())


def test_only_what_the_rest_reads_is_stored():
    """The light head reads stages 3 to 5, so at a depth of 3 that stage alone is kept. A Unet reads all three."""
    grids = {}
    for model in ("light", "unet"):
        _, frozen = split(f"model={model}", "backbone.stored=3")
        grids[model] = [(slot.layout.channels, *slot.layout.grid) for slot in frozen.cut.stored]
    assert grids == {"light": [(128, 8, 12)], "unet": [(64, 32, 48), (64, 16, 24), (128, 8, 12)]}


def test_stored_layers_run_in_eval_mode_and_do_not_change():
    network, frozen = split("model=light", RESNET, "backbone.stored=3")
    images = torch.randn(4, 3, *SIZE)
    network.train()
    assert torch.allclose(end_to_end(frozen(images))[:1], end_to_end(frozen(images[:1])), atol=1e-5)


def test_the_rest_is_in_training_mode_throughout():
    _, frozen = split("model=light", RESNET, "backbone.stored=2", size=(32, 32))
    frozen(torch.zeros(1, 3, 32, 32))
    assert all(layer.training for layer in frozen.rest().modules())


def test_the_digest_follows_the_stored_layers_alone():
    def digest(*settings, size=SIZE):
        return split("model=light", RESNET, "backbone.stored=3", *settings, size=size)[1].digest

    assert digest() == digest("model.args.channels=8", "model.head=true")
    assert len({digest(), digest("backbone.stored=4"), digest(size=(64, 64))}) == 3
    network, frozen = split("model=light", RESNET, "backbone.stored=3")
    next(network.encoder.parameters()).data[0, 0, 0, 0] += 1e-3
    assert frozen.digest != digest()


@pytest.mark.parametrize("class_tokens", [0, 2])
def test_a_flip_of_positions_is_a_flip_of_the_map(class_tokens):
    grid = torch.arange(6).view(1, 1, 2, 3) + class_tokens
    orders = MapLayout(6 + class_tokens, 5, (2, 3)).orders()
    assert orders.tolist() == [[*range(class_tokens), *grid.flip(axes).flatten().tolist()] for axes in FLIPS]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"model=light {RESNET} backbone.stored=6", "this one has 5"),
        ("model.arch=tests.plugins.Identity backbone.stored=all", "attribute named `encoder`"),
        ("model.arch=tests.plugins.Shortcut backbone.stored=all", "reads the image itself"),
        ("backbone.stored=some", "a whole number or 'all'"),
        ("backbone.stored=3 tiles=random", "tiles=grid"),
        (f"model=probe {VIT} model.args.stages=[7]", "from 1 to 6"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(CloudsegError, match=message):
        split(*settings.split())


@pytest.mark.sampled(4)
@pytest.mark.parametrize("depth", [2, "all"])
@pytest.mark.parametrize("encoder", ["tu-test_vit", "tu-test_convnext", "tu-test_resnet"])
@pytest.mark.parametrize("arch", ["Light", "Unet", "FPN", "Hybrid", "Guided", "Probe", "PSPNet", "DeepLabV3Plus"])
def test_any_pair_trains_on_stored_layers(arch, encoder, depth):
    settings = ModelConfig(arch), BackboneConfig(encoder, stored=depth)
    frozen = FrozenLayers(build(*settings, 3, 2, pretrained=False), *settings, 3, (64, 96))
    rest = frozen.rest()
    rest(torch.cat([maps.flatten(1) for maps in frozen(torch.randn(2, 3, 64, 96))], dim=1)).logits.sum().backward()
    assert all(value.isfinite().all() for value in rest.state_dict().values())
    assert all(each.grad.isfinite().all() for each in rest.parameters() if each.grad is not None)
