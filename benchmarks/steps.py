"""The training step, and what the loader takes from it."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

import cloudseg
from benchmarks.timing import BATCH, DEVICE, durations
from cloudseg.cli.compose import to_config
from cloudseg.console import table
from cloudseg.loading.host import Batch
from cloudseg.training.hardware import Hardware
from cloudseg.training.learner import Learner
from cloudseg.training.losses import Criterion
from cloudseg.training.model import Output, build


def training_speeds(root: Path, scratch: Path, overrides: list[str], steps: int) -> tuple[float, float]:
    """Images a second for the same steps, fed by one fixed batch and by the loader."""
    config = to_config(overrides)
    hardware, store = Hardware.of(config.trainer), cloudseg.prepare(root, config.resize, cache_dir=scratch)
    loader = cloudseg.Loader(store, BATCH, True, hardware.device, drop_last=True)
    example = torch.zeros(1, 3, *store.size)
    learner = Learner(build(config, 3, len(store.classes), False), config, example, 10**6, hardware)
    fixed = next(iter(loader))

    def train(feed: Iterable[Batch]) -> None:
        for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(feed)), steps):
            learner.step(0, [batch], BATCH)
        hardware.synchronize()

    train([fixed])
    took = durations({"fixed": partial(train, [fixed]), "loader": partial(train, loader)}, rounds=5)
    return steps * BATCH / took["fixed"], steps * BATCH / took["loader"]


def epoch(root: Path, scratch: Path, settings: list[list[str]], steps: int) -> str:
    rows = []
    for overrides in settings:
        fixed, loaded = training_speeds(root, scratch, overrides, steps)
        rows.append([f"`{' '.join(overrides)}`", f"{fixed:,.1f}", f"{loaded:,.1f}", f"{loaded / fixed:.1%}"])
    return table(["training, images/s", "one fixed batch", "the loader", "share"], rows)


def step(root: Path, scratch: Path, size: str, steps: int = 6) -> str:
    """Unet's step on one fixed batch, as it is usually written and with each of cloudseg's options."""
    store = cloudseg.prepare(root, size, cache_dir=scratch)
    images, masks = next(iter(cloudseg.Loader(store, BATCH, device=DEVICE)))
    plain = build(to_config([]), 3, len(store.classes), False).body.to(DEVICE)
    optimizer, criterion = torch.optim.AdamW(plain.parameters()), Criterion(to_config([]).loss)

    def plain_step() -> None:
        criterion(Output(plain(images), None), masks).backward()
        optimizer.step()
        optimizer.zero_grad()

    variants = {"plain torch in fp32": plain_step}
    for setting in ("trainer.precision=fp32", "trainer.cpu_bf16=true", "trainer.compile=true"):
        config = to_config([setting])
        network = build(config, 3, len(store.classes), False)
        learner = Learner(network, config, images[:1].cpu(), 10**6, Hardware.of(config.trainer))
        variants[f"`{setting}`"] = partial(learner.step, 0, [(images, masks)], BATCH)

    def repeat(one_step: Callable[[], object]) -> None:
        for _ in range(steps):
            one_step()
        learner.hardware.synchronize()

    for one_step in variants.values():
        repeat(one_step)
    took = durations({name: partial(repeat, one_step) for name, one_step in variants.items()})
    rows = [
        [name, f"{steps * BATCH / each:,.1f}", f"{took['plain torch in fp32'] / each:.2f}x"]
        for name, each in took.items()
    ]
    return table([f"Unet's step at {size}", "images/s", "lead"], rows)
