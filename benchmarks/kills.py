"""Kill one command with SIGKILL again and again, and check that it ends as an uninterrupted one does."""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cloudseg.system.console import say

COMMAND = ["train", "data=demo", "data.demo_images=300", "resize=64x96", "trainer.epochs=8", "trainer.ema=0.9"]

# Each stage, the file whose appearance shows that it is under way, and the most seconds to wait after that.
STAGES = [
    *[("preparing", "cache/.64x96*.part", 0.3)] * 4,
    *[("training", "runs/*/fold-0/checkpoint.pt", 1.0)] * 6,
    *[("saving", "runs/*/fold-0/.checkpoint*.part", 0.004)] * 4,
    *[("predicting out of fold", "runs/*/fold-0/.oof*.part", 0.1)] * 2,
    *[("scoring", "runs/*/fold-0/oof.zip", 0.1)],
    *[("submitting", "runs/*/summary.json", 0.15)] * 3,
]


def start(folder: Path) -> subprocess.Popen[bytes]:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "cloudseg", *COMMAND, "trainer.save_seconds=0.3", "cache.dir=cache"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)


def stamps(folder: Path, pattern: str) -> set[tuple[Path, int]]:
    try:
        return {(path, path.stat().st_mtime_ns) for path in folder.glob(pattern)}
    except FileNotFoundError:
        return set()


def main() -> int:
    moments = random.Random(0)
    kills = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        killed = Path(scratch, "killed")
        unbroken = Path(scratch, "unbroken")
        start(unbroken).communicate()
        for stage, sign, most in STAGES:
            before = stamps(killed, sign)
            process = start(killed)
            if stage == "submitting" and before:  # The scores stand already, so it goes straight on to submit.
                next(line for line in process.stdout or () if line.startswith(b"| all"))
            else:
                while process.poll() is None and not stamps(killed, sign) - before:
                    time.sleep(0.001)
            time.sleep(moments.uniform(0, most))
            process.kill()
            kills[stage] += process.wait() == -9
        start(killed).communicate()
        same = {
            name: next(killed.glob(f"runs/*/{name}")).read_bytes() == next(unbroken.glob(f"runs/*/{name}")).read_bytes()
            for name in ("fold-0/model.safetensors", "fold-0/oof.zip", "submission.csv")
        }
    say(f"{kills.total()} kills: {dict(kills)}\nIdentical to the uninterrupted run's, byte for byte: {same}")
    return 0 if all(same.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
