"""The back ends of stored transformers: ONNX Runtime in fp32 and in int8, beside torch."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch
from timm.models.vision_transformer import Block

import cloudseg
from cloudseg.config.schema import BackboneConfig, ModelConfig, TrainerConfig
from cloudseg.features import backends
from cloudseg.features.onnx_block import OnnxBlock, is_plain_block
from cloudseg.features.split import FrozenLayers
from cloudseg.models.build import build
from cloudseg.runtime import race
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.int8 import in_int8
from cloudseg.runtime.onnx_sessions import open_session
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import noise

DINO = "tu-vit_small_patch14_dinov2"
VIT = ["model.arch=Probe", "backbone=dinov2_small", "backbone.pretrained=false", "model.args.stages=[1]"]


def block(width=384, **options):
    torch.manual_seed(0)
    made = Block(width, 6, **{"qkv_bias": True, "init_values": 1.0} | options).eval()
    for each in made.parameters():
        each.data += 0.03 * torch.randn_like(each)
    return made


def error_of(stand_in, exact, tokens):
    """For each token, how wrong the block's own contribution is."""
    with torch.no_grad():
        wanted = exact(tokens)
    return (stand_in(tokens) - wanted).norm(dim=2) / (wanted - tokens).norm(dim=2)


@pytest.mark.parametrize("scaled", [1.0, None])
def test_the_graph_computes_what_the_block_does(scaled):
    exact = block(init_values=scaled)
    assert is_plain_block(exact)
    assert error_of(OnnxBlock(exact, int8=False), exact, torch.randn(3, 11, 384)).max() < 1e-4


@pytest.mark.parametrize("other", [{"qk_norm": True}, {"act_layer": torch.nn.SiLU}, {"qkv_bias": False}, {"width": 96}])
def test_other_blocks_are_left_to_torch(other):
    assert not is_plain_block(block(**other))


@pytest.mark.parametrize(("shape", "huge"), [((256, 512), np.s_[:, 5]), ((512, 256), np.s_[3, :])])
def test_int8_stands_a_huge_channel_or_a_huge_token(shape, huge):
    random = np.random.default_rng(0)
    weights, tokens = (random.standard_normal(each, np.float32) for each in (shape, (40, shape[0])))
    tokens[huge] *= 100
    weights[5] /= 100
    header = '<ir_version: 9, opset_import: ["" : 20]> product (float[a, b] x) => (float[a, c] y)'
    model = onnx.parser.parse_model(header + "{y = MatMul(x, w)}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    (found,) = open_session(in_int8(model, {"x": tokens}).SerializeToString(), 1).run(None, {"x": tokens})
    errors = np.linalg.norm(found - tokens @ weights, axis=1) / np.linalg.norm(tokens @ weights, axis=1)
    assert errors.min() > 1e-3 and errors.max() < 0.03


def test_in_int8_an_image_is_not_changed_by_its_batch():
    stand_in, tokens = OnnxBlock(block(), int8=True), torch.randn(3, 11, 384)
    together = stand_in(tokens)
    assert torch.equal(stand_in(tokens[1:2]), together[1:2])


def test_ways_are_timed_once_for_a_machine_and_must_win_clearly(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    clock, calls = [0.0], []

    def way(seconds):
        return lambda: (calls.append(seconds), clock.append(clock[-1] + seconds))

    monkeypatch.setattr(race, "time", type("Clock", (), {"perf_counter": lambda: clock[-1]}))
    ways = {"usual": way(10), "near": way(9.5), "fast": way(5), "fastest": way(3), "slow": way(20)}
    assert race.fastest_first("job", ways) == ["fastest", "fast", "usual"]
    calls.clear()
    assert race.fastest_first("job", ways) == ["fastest", "fast", "usual"] and not calls
    (kept,) = tmp_path.glob("cloudseg/timings/*.json")
    kept.write_text('{"format_version": 1, "seconds": {}}')
    assert race.fastest_first("job", ways) == ["fastest", "fast", "usual"] and calls


def test_onnx_runtime_is_loaded_with_its_telemetry_off():
    script = """
import os, sys
from cloudseg.runtime.onnx_sessions import onnx_runtime
seen = []
sys.addaudithook(lambda event, about: event == "import" and about[0].startswith("onnxruntime.")
                 and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
onnx_runtime()
assert seen and set(seen) == {"1"}
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.fixture
def vit(tiny, monkeypatch):
    """Settings for a stored transformer, on a machine where int8 is the fastest."""
    monkeypatch.setattr(race, "_ranked", lambda names, seconds: names[::-1])
    monkeypatch.setattr(race, "_timed", lambda ways: {})
    return [*tiny, *VIT, "resize=28x42", "backbone.stored=all", "augment=flips", "cache.dir=cache"]


def probabilities(path, **options):
    return cloudseg.load(path, **options).probabilities(noise((56, 84)))


@pytest.mark.parametrize("depth", ["all", 1])
@pytest.mark.sampled(2)
def test_a_model_trained_in_int8_predicts_alike_on_every_back_end(vit, command, depth):
    assert "ONNX Runtime in int8" in command("train", *vit, f"backbone.stored={depth}", "model.args.stages=[2]")
    (run,) = Path("runs").glob("*/run.json")
    own, in_torch, fp32, int8 = (probabilities(run.parent, backend=each) for each in (None, "torch", "onnx", "int8"))
    assert np.array_equal(own, int8) and np.abs(fp32 - in_torch).max() < 0.005
    assert np.abs(int8 - in_torch).max() < 0.03


@pytest.mark.parametrize("setting", ["trainer.precision=fp32", "trainer.backend=torch"])
@pytest.mark.sampled(2)
def test_fp32_stays_in_torch_and_its_features_serve_the_next_run(vit, command, setting):
    assert "CPU in fp32)" in command("train", *vit, setting)
    assert "Storing" not in command("train", *vit, "seed=1")


def test_rounded_features_never_serve_a_run_in_fp32(vit, command):
    command("train", *vit)
    assert "CPU in fp32)" in command("train", *vit, "seed=1", "trainer.precision=fp32")


def test_features_that_int8_would_spoil_get_the_next_back_end(vit, command, monkeypatch):
    monkeypatch.setattr(backends, "_LEAST_COSINE", 1 - 1e-6)
    monkeypatch.setattr(backends, "_similarity", lambda ours, exact: 1 - (ours - exact).abs().max() / 1000)
    assert "ONNX Runtime in fp32" in command("train", *vit, "backbone.name=tu-vit_small_patch16_224")


@pytest.mark.parametrize(("spoilt", "chosen"), [("padding", "int8"), ("picture", "torch")])
def test_a_back_end_is_judged_on_the_patches_that_show_something(spoilt, chosen):
    model, backbone = ModelConfig("Probe", {"stages": [1]}), BackboneConfig(DINO, pretrained=False, stored="all")
    frozen = FrozenLayers(build(model, backbone, 3, 1, pretrained=False), model, backbone, 3, (28, 56))
    trainer = TrainerConfig(accelerator="cpu", backend="int8")
    runner, images = backends.FrozenRunner(frozen, trainer, Hardware.of(trainer)), torch.randn(2, 3, 28, 56)
    images[:, :, :14] = torch.tensor([2.2, 2.4, 2.6])[:, None, None]

    def rounded(images):
        (maps,) = frozen(images)
        maps[:, np.s_[:4] if spoilt == "padding" else np.s_[4:]] *= -1
        return [maps]

    runner._on, runner.allowed = lambda name: rounded, ["int8", "torch"]
    with pytest.warns(CloudsegWarning, match="too much") if chosen == "torch" else nullcontext():
        assert runner.choose(images) == chosen


def test_auto_needs_no_onnx_runtime(vit, command, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert "CPU in fp32)" in command("train", *vit)


def test_a_back_end_that_cannot_apply_is_named(tiny, command):
    with pytest.warns(CloudsegWarning, match="trainer.backend=int8 has no effect"):
        run = cloudseg.train(*tiny, "resize=32x64", "backbone.stored=all", "augment=flips", "trainer.backend=int8")
    assert "auto, torch, onnx, int8" in command("pack", run.path, "--out", "pack", "--backend", "tensorrt", status=1)


@pytest.mark.slow
@pytest.mark.parametrize("needed", [0.9, 2])
def test_an_onnx_pack_has_a_graph_in_int8_if_the_model_stands_it(vit, command, monkeypatch, needed):
    monkeypatch.setattr("cloudseg.packs.onnx_check._INT8_AGREEMENT", needed)
    run = cloudseg.train(*vit)
    assert "In int8" in command("pack", run.path, "--out", "pack", "--onnx")
    (graph,) = json.loads(Path("pack/pack.json").read_text())["members"][0]["graphs"]
    assert bool(graph["int8"]) == (needed < 1) == bool(list(Path("pack").rglob("*int8*")))
    for backend, is_rounded in {None: needed < 1, "onnx": False, "torch": False}.items():
        assert cloudseg.load("pack", backend=backend).predictors[0].backend.is_rounded == is_rounded
    assert np.abs(probabilities("pack") - probabilities(run.path, backend="torch")).max() < 0.03
