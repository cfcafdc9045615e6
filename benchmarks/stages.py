"""Where a command's time goes: `python -m benchmarks.stages KEY=VALUE...` is `train -m` on one device."""

import contextlib
import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Iterator

# A stage is the time inside these functions, less that of any other stage that they call.
STAGES = {
    "folds and the run folder": ["experiments.launchers.base:set_up_arm"],
    "building models, and the store's upload": ["experiments.launchers.in_process:train_fold"],
    "stored layers": ["features.cache:FeatureCache._opened"],
    "training": ["training.loop:Loop.train_epoch"],
    "validation, and keeping predictions": [
        "training.validation:Validator.between_epochs",
        "training.validation:Validator.final",
    ],
    "checkpoints and weights": ["training.checkpoint:Checkpointer.save", "training.fold:_finish"],
    "fitting the rule": ["experiments.launchers.base:score_and_submit"],
    "predicting, encoding and checking submissions": ["experiments.finish:write_submission"],
    "the comparison and its report": ["experiments.conclusion:compare_arms"],
}


class Clock:
    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.current = ""
        self.since = time.perf_counter()

    def _switch(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[self.current] += now - self.since  # type: ignore[assignment]
        self.current = name
        self.since = now

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer = self.current
        self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)


def watch(clock: Clock, stages: dict[str, list[str]]) -> None:
    for name, places in stages.items():
        for place in places:
            owner, _, attribute = f"cloudseg.{place}".replace(":", ".").rpartition(".")
            holder = pkgutil.resolve_name(owner)
            setattr(holder, attribute, clock.stage(name)(getattr(holder, attribute)))


def main(overrides: list[str]) -> int:
    clock = Clock()
    with clock.stage("configuration, and waiting for imports"), contextlib.redirect_stdout(sys.stderr):
        from cloudseg import pipeline
        from cloudseg.cli.main import execute
        from cloudseg.system.console import say, table

        importing = pipeline.importing

        @contextlib.contextmanager
        def importing_then_watching(module: str) -> Iterator[None]:
            """Watching a stage imports it, so that has to wait until the command has done so itself."""
            with importing(module), clock.stage("hashing, parsing and preparing, while torch loads"):
                yield
            watch(clock, STAGES)

        pipeline.importing = importing_then_watching
        status = execute(["train", "-m", "trainer.devices=1", *overrides])
    del clock.seconds[""]
    total = clock.seconds.total()
    rows = [[name, f"{each:.1f}", f"{each / total:.0%}"] for name, each in [*clock.seconds.items(), ("all", total)]]
    say(table(["stage", "seconds", "share"], rows))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
