import pytest
import safetensors.torch
import segmentation_models_pytorch as smp
import timm
import torch

from cloudseg import CloudsegError
from cloudseg.config.presets import CONF
from cloudseg.config.schema import BackboneConfig, ModelConfig
from cloudseg.features.split import FrozenLayers
from cloudseg.models import surgery
from cloudseg.models.build import ARCHITECTURES, build
from cloudseg.overrides.compose import to_config
from tests.helpers import slow


def network(*overrides, channels=3, classes=4, pretrained=False):
    config = to_config(overrides)
    return build(config.model, config.backbone, channels, classes, pretrained)


ENCODERS = {
    "a CNN": "tu-test_resnet",
    "a vision transformer": "tu-test_vit",
    "patches of 14": "tu-eva02_tiny_patch14_224",
    "one of smp's": "mit_b0",
    "a fixed size": "tu-maxvit_pico_rw_256",
    "windows": "tu-swin_tiny_patch4_window7_224",
    "no dilation": "tu-pvt_v2_b0",
    "no pyramid": "tu-xcit_nano_12_p16_224",
}


@pytest.mark.parametrize("encoder", [*list(ENCODERS)[:2], *map(slow, list(ENCODERS)[2:])])
@pytest.mark.parametrize("arch", [each for each in ARCHITECTURES if not ModelConfig(each).is_3d])
def test_every_decoder_trains_on_every_encoder_with_one_image_of_any_size(arch, encoder):
    has_head = arch != "MultiProbe"
    model = build(ModelConfig(arch, head=has_head), BackboneConfig(ENCODERS[encoder]), 3, 4, pretrained=False)
    surgery.allow_single_images(model)
    logits, head, _ = model.train()(torch.randn(1, 3, 70, 105))
    (logits.square().sum() + (head.sum() if has_head else 0)).backward()
    is_coarse = arch in ("Light", "Probe", "MultiProbe", "Hybrid", "Guided")
    assert logits.shape[1] == 4 and (is_coarse or logits.shape[2:] == (70, 105) or arch == "Slim")
    assert logits.shape[3] / logits.shape[2] == pytest.approx(1.5, abs=0.3) or encoder == "a fixed size"
    assert not has_head or head.shape == (2 if arch == "Guided" else 1, 4)
    assert any(each.grad is not None and each.grad.any() for each in model.encoder.parameters())
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)


def test_a_transformers_pyramid_trains_at_the_decoders_rate_and_is_cut_at_a_block():
    config = to_config(["model=unet", "backbone.name=tu-test_vit", "backbone.stored=all"])
    model = build(config.model, config.backbone, 3, 2, pretrained=False)
    frozen = FrozenLayers(model, config.model, config.backbone, 3, (64, 96))
    assert sorted({slot.layout.grid for slot in frozen.cut.stored}) == [(4, 6), (64, 96)]
    trained = {name for name, each in model.named_parameters() if each.requires_grad}
    assert {name.split(".")[2] for name in trained if name.startswith("body.encoder")} == {"stem", "laterals"}


@pytest.mark.parametrize(
    "preset",
    [f"{path.parent.name}={path.stem}" for group in ("backbone", "model") for path in sorted((CONF / group).iterdir())],
)
def test_every_preset_takes_a_fifth_of_a_cloud_image(preset):
    needs_a_transformer = preset in ("model=multi_probe", "model=hybrid", "model=guided")
    depth = [6] * preset.endswith("3d")
    with torch.device("meta"):
        model = network(*(["backbone=dinov2_small"] if needs_a_transformer else []), preset).eval()
        logits = model(torch.empty(2, 3, *depth, 280, 420)).logits
    coarse = {"model=light": (18, 27), "model=probe": (18, 27), "model=multi": (40, 60), "backbone=dinov2": (20, 30)}
    coarse["model=hybrid"] = coarse["model=guided"] = (280 // 4, 420 // 4)
    assert logits.shape == (2, 4, *depth, *coarse.get(preset.partition("_")[0], (280, 420)))


def test_padding_does_not_shift_the_output():
    images = torch.randn(1, 3, 21, 45)
    model = network("model.arch=tests.plugins.Identity", classes=1)
    assert torch.equal(model(images).logits, 100 * images[:, :1])


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.args.decoder_chanels=[1]", "Did you mean 'decoder_channels'"),
        ("model.arch=Unett", "Did you mean 'Unet'"),
        ("backbone.name=resnet19", "resnet18"),
        ("backbone.name=tu-resnet19", "tu-resnet"),
        ("model.arch=no.such.Model", "cannot import no.such.Model"),
        ("model.arch=torch.nn.ReLU", "cannot be called with"),
    ],
)
def test_mistakes(override, cause):
    with pytest.raises(CloudsegError, match=cause):
        network(override)


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
@pytest.mark.parametrize("name", ["tu-resnet10t", "resnet18"])
def test_local_weights_are_loaded_and_spread_over_a_frame_stack(name, suffix):
    state = (timm.create_model(name[3:]) if name.startswith("tu-") else smp.encoders.get_encoder(name)).state_dict()
    (torch.save if suffix == "pth" else safetensors.torch.save_file)(state, f"w.{suffix}")
    model = network("model=light", f"backbone.name={name}", f"backbone.weights=w.{suffix}", channels=9, pretrained=True)
    assert torch.allclose(next(model.encoder.parameters()), next(iter(state.values())).repeat(1, 3, 1, 1) / 3)


def test_weights_of_another_backbone_are_refused():
    torch.save({"other": torch.ones(1)}, "w.pth")
    with pytest.raises(CloudsegError, match="does not hold the weights"):
        network("model=light", "backbone.weights=w.pth", pretrained=True)


def test_a_failed_download_names_the_ways_round_it(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(CloudsegError, match="backbone.weights=FILE.*backbone.pretrained=false"):
        network("model=light", pretrained=True)
    assert network("model=light", "backbone.pretrained=false", pretrained=True).classes == 4


@pytest.mark.weights
def test_the_default_backbone_gets_its_published_weights():
    published = timm.create_model("resnet18.a1_in1k", pretrained=True)
    assert torch.equal(network(pretrained=True).encoder.model.conv1.weight, published.conv1.weight)


def test_freezing_stops_at_the_stage_asked_for():
    model = network("model=light")
    surgery.freeze_stages(model, 3, torch.zeros(1, 3, 32, 32))
    frozen = {name.split(".")[3] for name, parameter in model.named_parameters() if not parameter.requires_grad}
    assert frozen == {"conv1", "bn1", "layer1", "layer2"}


@pytest.mark.parametrize("arch", ["Slim", "Light", "Probe", "Hybrid", "Guided"])
def test_an_encoder_that_does_not_pad_takes_a_small_image(arch):
    model = build(ModelConfig(arch), BackboneConfig("tu-test_convnext"), 3, 4, pretrained=False).eval()
    assert model(torch.randn(1, 3, 17, 33)).logits.shape == (1, 4, 17, 33)
