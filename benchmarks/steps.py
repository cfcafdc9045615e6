"""The training step, and what the loader takes from it."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import cloudseg
from benchmarks.timing import BATCH, DEVICE, endless, turns
from cloudseg.config.target import Target
from cloudseg.loading.host import Batch
from cloudseg.models.build import build
from cloudseg.models.losses import Criterion
from cloudseg.models.output import Output
from cloudseg.overrides.compose import to_config
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.console import table
from cloudseg.system.threads import cores
from cloudseg.training.feed import Feed
from cloudseg.training.loop import train_step
from cloudseg.training.state import Schedule, make_state

Step = Callable[[Batch], object]

# A machine's speed drifts, so rivals take many short turns, and each turn is set against its neighbour.
_ROUNDS, _STEPS = (9, 16) if DEVICE == "cuda" else (41, 3)
_WARM_UP_STEPS = 4


def _our_step(overrides: list[str], store: cloudseg.Store) -> Step:
    config = to_config(overrides)
    network = build(config.model, config.backbone, 3, len(store.classes), False)
    feed = Feed(cloudseg.Loader(store, BATCH), config.trainer, Ranks())
    state = make_state(config, network, feed, Hardware.of(config.trainer), Ranks())
    schedule = Schedule(lambda step: 1e-3)
    return lambda batch: train_step(state, schedule, 0, [batch], BATCH)


def _plain_step(store: cloudseg.Store, channels_last: bool = False, fused: bool = False) -> Step:
    """The usual loop. On a GPU that means autocast, with cuDNN tuning itself."""
    config = to_config([])
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = build(config.model, config.backbone, 3, len(store.classes), False).body.to(DEVICE, memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused or None)
    criterion = Criterion(config.loss, Target())
    hardware = Hardware.of(config.trainer)

    def step(batch: Batch) -> None:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            with hardware.autocast():
                logits = model(batch[0].contiguous(memory_format=layout))
            criterion(Output(logits.float(), None), batch[1]).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _on_threads(threads: int, step: Step, batch: Batch) -> None:
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    step(batch)
    torch.set_num_threads(usual)


def _race(rivals: dict[str, tuple[Step, Iterator[Batch]]]) -> dict[str, tuple[float, float]]:
    """Each rival's images a second, and its speed as a multiple of the first one's."""

    def train(step: Step, feed: Iterator[Batch], steps: int = _STEPS) -> None:
        for batch in itertools.islice(feed, steps):
            step(batch)
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    for rival in rivals.values():
        train(*rival, _WARM_UP_STEPS)
    took = turns({name: partial(train, *rival) for name, rival in rivals.items()}, _ROUNDS)
    first = next(iter(took.values()))
    return {
        name: (_STEPS * BATCH / statistics.median(each), statistics.median(a / b for a, b in zip(first, each)))
        for name, each in took.items()
    }


def training_speed(root: Path, scratch: Path, overrides: list[str]) -> tuple[float, float]:
    """Images a second when the loader feeds the step, and that as a share of the speed on one fixed batch."""
    store = cloudseg.prepare(root, to_config(overrides).resize, cache_dir=scratch)
    step = _our_step(overrides, store)
    feed = endless(cloudseg.Loader(store, BATCH, True, DEVICE, drop_last=True))
    return _race({"fixed": (step, itertools.repeat(next(feed))), "loader": (step, feed)})["loader"]


def epoch(root: Path, scratch: Path, settings: list[list[str]]) -> str:
    rows = []
    for overrides in settings:
        rate, share = training_speed(root, scratch, overrides)
        rows.append([f"`{' '.join(overrides)}`", f"{rate:,.1f}", f"{share:.1%}"])
    return table(["training from the loader", "images/s", "of the speed on one fixed batch"], rows)


def step(root: Path, scratch: Path, size: str) -> str:
    """Unet's step on one fixed batch, as it is usually written and with each change that cloudseg makes or offers."""
    store = cloudseg.prepare(root, size, cache_dir=scratch)
    steps = {
        "plain torch": _plain_step(store),
        "with channels last": _plain_step(store, channels_last=True),
        "and a fused optimiser": _plain_step(store, channels_last=True, fused=True),
        "cloudseg": _our_step([], store),
    }
    options = ["trainer.compile=true"]
    if DEVICE == "cuda":
        options.insert(0, "trainer.cuda_graph=false")
    else:
        steps["cloudseg on half the threads"] = partial(_on_threads, max(1, cores() // 2), steps["cloudseg"])
        options += ["trainer.cpu_bf16=true"] if Hardware.of(to_config(["trainer.cpu_bf16=true"]).trainer).mixed else []
    steps |= {f"`{option}`": _our_step([option], store) for option in options}
    fixed = itertools.repeat(next(iter(cloudseg.Loader(store, BATCH, device=DEVICE))))
    found = _race({name: (each, fixed) for name, each in steps.items()})
    rows = [[name, f"{rate:,.1f}", f"{lead:.2f}x"] for name, (rate, lead) in found.items()]
    return table([f"Unet's step at {size}", "images/s", "lead"], rows)
