"""What libraries and other systems do. Those systems are imitated here, since the tests run on Linux."""

import ctypes
import io
import json
import os
import pickle
import struct
import tarfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch

import cloudseg
from cloudseg import CloudsegError
from cloudseg.config.schema import TrainerConfig
from cloudseg.experiments.bench import Costs, advice
from cloudseg.loading.device import DeviceBackend
from cloudseg.models.pooling import averaged_by_products
from cloudseg.models.weights import load_backbone
from cloudseg.runtime import hardware
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.system import memory
from cloudseg.system.errors import CloudsegWarning
from tests.faults.conftest import TRAIN, scene
from tests.helpers import held_out_dice, noise, weights
from tests.models.test_build import network


def test_efficientnet_lite_gets_its_own_statistics():
    lite = network("model=light", "backbone.name=timm-tf_efficientnet_lite0")
    assert lite.normalisation == {"mean": [0.5] * 3, "std": [0.5] * 3}


def test_an_encoder_without_imagenet_weights_takes_its_first_and_their_statistics(monkeypatch):
    from safetensors.torch import save_file

    asked = set()
    state = smp.encoders.get_encoder("dpn68b").state_dict()
    save_file(
        {name: value.clone() for name, value in state.items()}
        | {"last_linear.bias": torch.ones(1), "last_linear.weight": torch.ones(1)},
        "model.safetensors",
    )
    Path("config.json").write_text(json.dumps({"mean": [0.25] * 3, "std": [0.75] * 3}))
    monkeypatch.setattr(
        smp.encoders, "hf_hub_download", lambda repo_id, filename, **more: asked.add(repo_id) or filename
    )
    model = network("model=light", "backbone.name=dpn68b", pretrained=True)
    assert model.normalisation == {"mean": [0.25] * 3, "std": [0.75] * 3} and all("5k" in each for each in asked)


def test_six_bands_get_the_datas_statistics(cli):
    images = np.stack([noise((32, 64), number, 6) // np.arange(1, 7, dtype=np.uint8) for number in range(8)])
    np.savez("bands.npz", images=images, masks=np.stack([scene(n)[1][None] for n in range(8)]), test_images=images[:2])
    command = [*TRAIN, "data.root=bands.npz", "trainer.epochs=1"]
    run = cloudseg.train(*command)
    assert np.allclose(weights(run)["mean"], images.mean((0, 1, 2)) / 255)
    assert np.allclose(weights(run)["std"], images.std((0, 1, 2)) / 255)
    assert cli("submit", run.path, "--out", "out.csv")[0] == 0
    assert Path("out.csv").read_text() == run.submission.read_text()
    started = cloudseg.train(*command, "seed=1", f"model.init_from={run.path}")
    assert np.array_equal(weights(started)["mean"], weights(run)["mean"])
    assert started.score == pytest.approx(held_out_dice(started))


def write_tar_weights(values, content):
    """One float tensor, in the format of PyTorch 0.1. `content` is what the file holds, around that tensor."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return "2" if value is values else None

    main = io.BytesIO()
    Pickler(main, 2).dump(content)
    raw = struct.pack("<q", values.numel()) + values.numpy().tobytes()
    shape = struct.pack("<q2q2qq", 2, *values.shape, *values.stride(), 0)
    parts = {
        "storages": pickle.dumps(1, 2) + pickle.dumps((1, "cpu", torch.FloatStorage), 2) + raw + pickle.dumps([], 2),
        "tensors": pickle.dumps(1, 2) + pickle.dumps((2, 1, torch.FloatTensor), 2) + shape,
        "pickle": main.getvalue(),
    }
    with tarfile.open("old.pth", "w", format=tarfile.PAX_FORMAT) as archive:
        for name, part in parts.items():
            member = tarfile.TarInfo(name)
            member.size = len(part)
            archive.addfile(member, io.BytesIO(part))
    return Path("old.pth")


def test_weights_in_torchs_older_formats_are_read_and_code_in_them_is_not():
    values = torch.arange(6.0).view(2, 3)
    assert torch.equal(load_backbone(write_tar_weights(values, OrderedDict(w=values)))["w"], values)
    torch.save({"w": values}, "pickled.pth", _use_new_zipfile_serialization=False)
    assert torch.equal(load_backbone(Path("pickled.pth"))["w"], values)
    with pytest.raises(CloudsegError, match="getcwd, and not only weights"):
        load_backbone(write_tar_weights(values, {"w": os.getcwd}))


def test_apple_silicon_is_used_by_one_rank_in_fp32(monkeypatch):
    with pytest.raises(CloudsegError, match="needs Apple silicon"):
        Hardware.of(TrainerConfig(accelerator="mps"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    choices = [{}, {"accelerator": "cpu"}, {"devices": "2"}]
    assert [Hardware.of(TrainerConfig(**each)).device.type for each in choices] == ["mps", "cpu", "cpu"]
    with pytest.warns(CloudsegWarning, match="no effect on mps"):
        assert str(Hardware.of(TrainerConfig(precision="fp16"))) == "MPS in fp32"


def test_a_model_that_was_trained_in_fp32_predicts_in_fp32(command, monkeypatch):
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: True)
    settings = [*TRAIN, "fold=all", "trainer.cpu_bf16=true"]
    run = cloudseg.train(*settings, "model.arch=tests.plugins.NeedsFp32", "trainer.precision=fp32")
    command("submit", run.path, "--out", "submitted.csv")
    command("pack", run.path, "--out", "pack")
    for model, out in (run.path, "run.csv"), ("pack", "pack.csv"):
        command("predict", model, "--images", "set/test_images", "--sample", "set/sample_submission.csv", "--out", out)
    for out in "submitted.csv", "run.csv", "pack.csv":
        assert Path(out).read_bytes() == run.submission.read_bytes()
    student = cloudseg.train(*TRAIN, "trainer.precision=bf16", "trainer.epochs=1", f"data.pseudo={run.path}")
    assert student.finished_folds == [0]


def test_copies_to_a_device_that_is_not_cuda_wait(data, monkeypatch):
    waits, to = [], torch.Tensor.to

    def spy(tensor, *arguments, **options):
        waits.append(not options.get("non_blocking"))
        return to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", spy)
    assert len(list(cloudseg.Loader(cloudseg.prepare(data), 4, True, "meta"))) == 4 and waits and all(waits)


@pytest.mark.parametrize("size", [(3, 5), (7, 2), (14, 21)])
def test_averaging_by_products_equals_adaptive_pooling(size):
    maps = torch.rand(2, 3, 14, 21)
    assert torch.allclose(averaged_by_products(maps, size), torch.nn.functional.adaptive_avg_pool2d(maps, size))


def test_gloo_serves_where_there_is_no_nccl_and_its_failure_names_the_interface(monkeypatch):
    def refuse(backend, *arguments):
        raise RuntimeError(f"{backend}: connectFullMesh failed")

    monkeypatch.setattr(Hardware, "of", lambda *arguments: Hardware(torch.device("cuda")))
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    monkeypatch.setattr(torch.distributed, "init_process_group", refuse)
    with pytest.raises(CloudsegError, match="gloo: connectFullMesh.*GLOO_SOCKET_IFNAME"):
        Ranks.join(TrainerConfig(), 0, 2, 0, "env://")


def test_an_lmdb_map_is_little_larger_than_its_records(data, monkeypatch):
    monkeypatch.setattr("cloudseg.data.stores.disk._LMDB_STEP", 1 << 16)
    store = cloudseg.prepare(data, (128, 256), cache_dir="cache", cache_format="lmdb")
    with (store.path / "records.lmdb").open("rb") as file:
        map_size = max(struct.unpack_from("<Q", file.read(4096), 32)[0] for _ in range(2))  # From its two meta pages.
    assert 1 < map_size / (16 * 128 * 256 * 4) < 1.2 and store[15][0].shape == (128, 256, 3)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads this process's maps")
@pytest.mark.parametrize("extra", [[], ["backbone.stored=all"]])
def test_bench_lets_go_of_its_files_before_it_deletes_them(cli, monkeypatch, extra):
    import tempfile

    mapped, cleanup = [], tempfile.TemporaryDirectory.cleanup
    monkeypatch.setattr("cloudseg.experiments.bench._MODEL_SECONDS", 0)
    monkeypatch.setattr("cloudseg.experiments.bench._STAGE_SECONDS", 0)

    def spy(folder):
        mapped.append(folder.name in Path("/proc/self/maps").read_text())
        cleanup(folder)

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", spy)
    assert cli("bench", *TRAIN, *extra)[0] == 0 and mapped == [False]


@pytest.mark.parametrize(("most", "wanted"), [(1 << 40, 1 << 30), (1 << 25, 1 << 25)])
def test_an_older_glibc_gets_a_threshold_that_it_accepts(most, wanted, monkeypatch):
    accepted = {}

    def mallopt(option, value):
        return 0 if option == -3 and value > most else accepted.setdefault(option, value)

    monkeypatch.setattr(memory.platform, "libc_ver", lambda: ("glibc", "2.31"))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    memory.keep_freed_memory.cache_clear()
    Hardware.of(TrainerConfig(accelerator="cpu"))
    assert accepted == {-3: wanted, -1: 1 << 30}


@pytest.mark.parametrize(("capability", "triton", "advised"), [(6, True, False), (7, False, False), (7, True, True)])
def test_compiling_is_advised_only_where_triton_runs(capability, triton, advised, monkeypatch):
    from cloudseg.overrides.compose import to_config

    config = to_config([])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 0))
    monkeypatch.setattr(hardware.importlib.util, "find_spec", lambda name: triton)
    costs = Costs(0, 1, 2, True, Hardware(torch.device("cuda")).can_compile)
    assert ("trainer.compile" in advice(costs, config, "fp16")) == advised


def test_a_model_with_3d_convolutions_trains():
    assert cloudseg.train(*TRAIN, "model.arch=tests.plugins.Volumetric").score > 0.5


def test_validation_uploads_no_store(monkeypatch):
    monkeypatch.setattr(DeviceBackend, "_upload", lambda *arguments, **options: pytest.fail("uploaded"))
    settings = [*TRAIN, "augment=distort", "trainer.epochs=2"]
    streamed = cloudseg.train(*settings, "output=streamed")
    assert cloudseg.train(*settings, "trainer.resident=true").score == pytest.approx(streamed.score, abs=0.01)
