"""The checks of `make gpu-check`: each path on one GPU in fp16, against the same command on the CPU in fp32."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import cloudseg
from benchmarks.drawn import squares

_SMALL = (
    "data=generic resize=64x64 model=slim backbone=resnet10 backbone.pretrained=false augment=flips folds=2 "
    "trainer.epochs=12 trainer.batch_size=8 trainer.lr=0.01 trainer.validate_every=4 trainer.devices=1"
)
_INSTANT = "data=generic experiment=instant resize=56x56 backbone.pretrained=false folds=2 fold=all trainer.jobs=1"
_AUTO = "data=generic experiment=auto backbone.pretrained=false folds=2 fold=0 trainer.max_minutes=1 trainer.devices=1"
_TRANSFORMER = "model=guided", "backbone.name=tu-test_vit", "trainer.lr=0.004"
_SCORES_APART = 0.05
"""How far two trainings' scores may differ. Rounding sends them down different paths."""
_PIXELS_APART = 0.005
"""The share of pixels in which one model's masks may differ between devices."""


class Failed(Exception):
    """A command failed, or its result is not the CPU's."""


@dataclass
class Checks:
    scratch: Path
    device: str
    """cuda, or cpu to try the checks themselves."""

    def __post_init__(self) -> None:
        squares(self.scratch / "classes", 64, 4, 14, images=48, test=8, classes=2)
        squares(self.scratch / "objects", 64, 6, 12, images=48, test=8)

    def in_order(self) -> dict[str, Callable[[], str]]:
        """The checks by name, the most important first. Each gives its figures, or raises Failed."""
        train = self._against_cpu
        return {
            "fp16 in 15 GiB": partial(train, "fp16"),
            "DDP, two gloo ranks on one device": partial(train, "gloo", ranks="gloo", like="fp16"),
            "DDP, one NCCL rank": partial(train, "nccl", ranks="nccl", like="fp16"),
            "a step that does not fit": self._large_step,
            "a transformer, fine-tuned on a trained head": self._unfrozen,
            "experiment=auto": partial(train, "planned", base=_AUTO, like="fp16"),
            "experiment=instant": partial(train, "instant", base=_INSTANT),
            "trainer.epochs=auto": partial(
                train, "auto", "trainer.epochs=auto", "trainer.max_minutes=0.5", like="fp16"
            ),
            "task=multiclass": partial(train, "multiclass", "task=multiclass", "metric=iou"),
            "task=instances": partial(train, "instances", "task=instances", "metric=object_ap", data="objects"),
            "task=objects": partial(train, "outlines", "task=objects", "metric=object_ap", data="objects"),
            "loss=lovasz": partial(train, "lovasz", "loss=lovasz"),
            "deep supervision, EMA and scales": partial(
                train, "deep", "trainer.deep_supervision=1", "trainer.ema=0.9", "predict.scales=[1,1.5]"
            ),
            "trainer.jobs=2": partial(train, "jobs", "fold=all", "trainer.jobs=2"),
            "predict": partial(self._predictions, "fp16"),
            "a pack": self._pack,
            "predict, with a batch that does not fit": self._large_batch,
        }

    def _run(self, arguments: Sequence[object], ranks: str = "alone", on_cpu: bool = False) -> None:
        # Two commands run at once, and their threads would spin against each other.
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {})
        count = 2 if ranks == "gloo" else 1
        if ranks != "alone":
            with socket.create_server(("127.0.0.1", 0)) as free:
                environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
            environment |= {"WORLD_SIZE": str(count), "LOCAL_RANK": "0"}
        command = [sys.executable, "-m", "benchmarks.gpu_case", ranks, *map(str, arguments)]

        def rank(number: int) -> subprocess.CompletedProcess[str]:
            ours = environment if ranks == "alone" else environment | {"RANK": str(number)}
            return subprocess.run(command, env=ours, capture_output=True, text=True, timeout=600)

        with ThreadPoolExecutor() as pool:
            for done in list(pool.map(rank, range(count))):
                if done.returncode:
                    raise Failed(done.stderr.strip()[-1500:])

    def _train(self, output: str, settings: Sequence[str], ranks: str = "alone", on_cpu: bool = False) -> cloudseg.Run:
        device = "cpu" if on_cpu else self.device
        hardware = f"trainer.accelerator={device}", f"trainer.precision={'fp16' if device == 'cuda' else 'fp32'}"
        places = f"output={self.scratch / output}", f"cache.dir={self.scratch}/cache"
        if not (self.scratch / output).exists():
            self._run(["train", *settings, *hardware, *places], ranks, on_cpu)
        return self._run_in(output)

    def _run_in(self, output: str) -> cloudseg.Run:
        found = [cloudseg.Run(file.parent) for file in self.scratch.glob(f"{output}/*/run.json")]
        if not (found and found[0].submission.exists()):
            raise Failed(f"the run '{output}' has no submission")
        return found[0]

    def _settings(self, base: str, data: str, changes: Sequence[str] = ()) -> list[str]:
        settings = dict(each.split("=", 1) for each in [*base.split(), f"data.root={self.scratch / data}", *changes])
        return [f"{key}={value}" for key, value in settings.items()]

    def _against_cpu(
        self, name: str, *changes: str, base: str = _SMALL, data: str = "classes", ranks: str = "alone", like: str = ""
    ) -> str:
        """`like` names an earlier check, whose run on the CPU stands for this one's."""
        with ThreadPoolExecutor() as pool:
            reference = self._settings(_SMALL, data) if like else self._settings(base, data, changes)
            on_cpu = pool.submit(self._train, f"{like or name}-cpu", reference, on_cpu=True)
            ours = self._train(name, self._settings(base, data, changes), ranks).summary
            theirs = on_cpu.result().summary
        if not (ours and theirs):
            raise Failed("it was stopped before a fold was finished")
        figures = f"{ours['score']:.3f}, and {theirs['score']:.3f} on the CPU"
        if abs(ours["score"] - theirs["score"]) > _SCORES_APART or theirs["score"] <= theirs["score_empty"]:
            raise Failed(f"{figures}; predicting nothing scores {theirs['score_empty']:.3f}")
        return figures

    def _unfrozen(self) -> str:
        head = self._train("head", self._settings(_SMALL, "classes", [*_TRANSFORMER, "backbone.stored=all"]))
        start = f"model.init_from={head.path}"
        return self._against_cpu("unfrozen", *_TRANSFORMER, start, "trainer.gradient_checkpointing=true")

    def _large_step(self) -> str:
        """UnetPlusPlus at 1024x1024 needs more than 15 GiB for a batch of 16."""
        side = 1024 if self.device == "cuda" else 64
        squares(self.scratch / "many-large", side, 4, side // 4, images=32, test=1, classes=1)
        changes = "model=unet", "model.arch=UnetPlusPlus", "backbone=resnet34", f"resize={side}x{side}"
        settings = self._settings(_SMALL, "many-large", [*changes, "trainer.epochs=3", "trainer.batch_size=16"])
        run = self._train("large-steps", settings)
        first, *_, last = (row["loss"] for row in run.folder.fold(run.scored_folds[0]).read_log())
        if not last < first:
            raise Failed(f"the loss went from {first:.3f} to {last:.3f}")
        return f"the loss fell from {first:.3f} to {last:.3f}"

    def _masks(self, model: Path, images: Path, device: str) -> np.ndarray:
        out = self.scratch / f"predicted-{len(list(self.scratch.iterdir()))}"
        self._run(["predict", model, "--images", images, "--out", out, "--device", device], on_cpu=device == "cpu")
        return np.array([np.asarray(Image.open(file)) for file in sorted(out.rglob("*.png"))])

    def _predictions(self, name: str, model: Path | None = None) -> str:
        run = self._run_in(name).path
        images = self.scratch / "classes/test_images"
        apart = np.mean(self._masks(model or run, images, self.device) != self._masks(run, images, "cpu"))
        figures = f"{apart:.3%} of the pixels differ from the CPU's"
        if apart > _PIXELS_APART:
            raise Failed(figures)
        return figures

    def _pack(self) -> str:
        self._run(["pack", self._run_in("fp16").path, "--out", self.scratch / "pack"])
        return self._predictions("fp16", self.scratch / "pack")

    def _large_batch(self) -> str:
        """UnetPlusPlus at 1024x1024 needs more than 15 GiB for the batch of 32 that it is configured with."""
        side = 1024 if self.device == "cuda" else 64
        root = squares(self.scratch / "large", side, 4, side // 4, images=4, test=40, classes=1)
        changes = "model=unet", "model.arch=UnetPlusPlus", "backbone=resnet34", f"resize={side}x{side}"
        run = self._train(
            "large-run", self._settings(_SMALL, "large", [*changes, "trainer.epochs=1", "trainer.batch_size=32"])
        )
        return f"{len(self._masks(run.path, root / 'test_images', self.device))} of 40 images were predicted"
