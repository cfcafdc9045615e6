"""`make bench`: run the benchmarks, and write their tables and the chart."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

from benchmarks import (
    answer,
    auto,
    backends,
    climbing,
    constants,
    curves,
    feeding,
    fitting,
    gpu_decoding,
    host,
    labelling,
    labels,
    loaders,
    object_scores,
    objects,
    predicting,
    reading,
    regret,
    rivals,
    scenes,
    smooth,
    steps,
    stores,
    volume_scores,
    volumes,
    whole,
)
from benchmarks.attempts import Attempts
from benchmarks.timing import DEVICE, linked, machine
from cloudseg.data.sources.demo import write_demo
from cloudseg.overrides.compose import to_config
from cloudseg.system.console import say

PARTS = [
    *("loaders", "stores", "frames", "preparing", "epoch", "step", "sweep", "verdict", "fitting", "predict"),
    *("memory", "scale", "objects", "coco", "related", "decoding", "volumes"),
]
ON_THE_DATA_ITSELF = [
    "answer",
    "release",
    "backends",
    "host",
    "feeding",
    "study",
    "smooth",
    "auto",
    "object_scores",
    "volume_scores",
    "scouting",
    "curves",
    "climbing",
    "regret",
    "constants",
    "rivals",
    "nnunet",
    "scenes",
    "labels",
    "labelling",
]
"""These train on `--data` as it is, and take many minutes, so `all` leaves them out."""
FULL_SIZE = (1400, 2100)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"{', '.join(PARTS)} (default: loaders), or all; {', '.join(ON_THE_DATA_ITSELF)}"
    )
    parser.add_argument("--data", type=Path, help="a folder in the competition's layout (default: drawn scenes)")
    parser.add_argument("--images", type=int, default=480, help="the data is linked to a set of this size")
    parser.add_argument("--tiers", nargs="+", default=to_config([]).tiers)
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for the parts that train on --data"
    )
    parser.add_argument("--laptop-epochs", type=int, default=10, help="with fewer, answer scales its rival's time")
    parser.add_argument("--share", type=float, default=1, help="of the competition's images, for host and feeding")
    parser.add_argument("--rounds", type=int, default=3, help="of the predict part")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()
    parts = PARTS if arguments.parts == ["all"] else arguments.parts or PARTS[:1]
    if unknown := set(parts) - {*PARTS, *ON_THE_DATA_ITSELF}:
        parser.error(f"unknown parts: {', '.join(unknown)}")
    arguments.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(dir=arguments.out.absolute()) as folder:
        scratch = Path(folder)
        source = arguments.data or scratch / "drawn"
        if not arguments.data:
            write_demo(source, 16, 1, FULL_SIZE)
        root = source if set(parts) <= set(ON_THE_DATA_ITSELF) else linked(source, scratch / "data", arguments.images)
        models = [["resize=320x480"], ["resize=64x96"], ["experiment=quick"]]
        attempts = Attempts(source, arguments.out.absolute() / "attempts")
        jobs = {
            "loaders": lambda: loaders.measure(root, arguments.tiers, scratch, arguments.out),
            "stores": lambda: stores.stores(linked(source, scratch / "fewer", 128), scratch),
            "frames": lambda: stores.frames(root, scratch),
            "preparing": lambda: stores.preparing(root, scratch),
            "epoch": lambda: steps.epoch(root, scratch, models if DEVICE == "cuda" else models[1:]),
            "step": lambda: steps.step(root, scratch, "320x480" if DEVICE == "cuda" else "64x96"),
            "sweep": lambda: whole.sweep(source, scratch, arguments.images),
            "fitting": lambda: fitting.fitting(root, scratch),
            "predict": lambda: predicting.predicting(source, root, scratch, arguments.rounds),
            "memory": lambda: whole.memory(source, scratch),
            "scale": lambda: whole.scale(scratch),
            "objects": lambda: f"{objects.objects(scratch)}\n\n{objects.decoding(scratch)}",
            "coco": lambda: reading.coco(scratch),
            "volumes": lambda: volumes.volumes(scratch),
            "scenes": lambda: scenes.scenes(source, scratch, arguments.set),
            "labels": lambda: labels.labels(source, scratch, arguments.out.absolute() / "environments", arguments.set),
            "labelling": lambda: labelling.labelling(source, scratch, arguments.set),
            "related": lambda: reading.related(scratch),
            "decoding": lambda: gpu_decoding.decoding(root),
            "answer": lambda: answer.answer(source, scratch, arguments.set, arguments.laptop_epochs),
            "release": lambda: answer.release(source, scratch, arguments.set),
            "backends": lambda: backends.backends(source, scratch, arguments.set),
            "feeding": lambda: feeding.feeding(source, scratch, arguments.share),
            "host": lambda: host.host(source, scratch, arguments.share),
            "study": lambda: answer.study(source, scratch, arguments.set),
            "smooth": lambda: smooth.smooth(source, scratch, arguments.set),
            "auto": lambda: auto.auto(attempts),
            "object_scores": lambda: object_scores.object_scores(attempts),
            "volume_scores": lambda: volume_scores.volume_scores(attempts),
            "scouting": lambda: volume_scores.scouting(source, scratch),
            "curves": lambda: curves.curves(attempts, arguments.out / "curves.svg"),
            "climbing": lambda: climbing.climbing(attempts),
            "regret": lambda: regret.regret(attempts),
            "constants": lambda: constants.constants(source, arguments.out.absolute() / "constants"),
            "nnunet": lambda: rivals.on_volumes(
                source, scratch, arguments.out.absolute() / "environments", arguments.set
            ),
            "rivals": lambda: rivals.rivals(source, scratch, arguments.out.absolute() / "environments"),
            "verdict": lambda: whole.verdict(root, scratch),
        }
        heading = f"{machine()}. {'Real' if arguments.data else 'Drawn'} images."
        say(heading)
        for part in parts:
            with contextlib.redirect_stdout(io.StringIO()):
                result = jobs[part]()
            say(f"\n{result}")
            (arguments.out / f"{part}.md").write_text(f"{heading}\n\n{result}\n")


if __name__ == "__main__":
    main()
