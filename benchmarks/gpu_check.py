"""`make gpu-check`: the tests marked `gpu` and a short benchmark, on drawn data, in one table."""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import loaders, steps
from benchmarks.timing import DEVICE, TIER, linked, machine, rates
from cloudseg.data.demo import write_demo
from cloudseg.system.console import say, table


def test_rows(scratch: Path) -> tuple[list[list[str]], bool]:
    report = scratch / "tests.xml"
    result = subprocess.run([sys.executable, "-m", "pytest", "-qm", "gpu", f"--junitxml={report}"], capture_output=True)
    if result.returncode:
        say(result.stdout.decode())
    outcomes: dict[str, list[str]] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        outcome = next((child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed")
        outcomes.setdefault(case.attrib["name"].partition("[")[0].removeprefix("test_"), []).append(outcome)
    rows = [
        [name.replace("_", " "), ", ".join(f"{found.count(each)} {each}" for each in sorted(set(found)))]
        for name, found in outcomes.items()
    ]
    return rows, result.returncode == 0


def speed_rows(scratch: Path) -> list[list[str]]:
    write_demo(scratch / "drawn", 8, 1, (1400, 2100))
    root = linked(scratch / "drawn", scratch / "data", 256)
    feeds = loaders.feeds_at(root, TIER, scratch)
    found = rates({name: feed for name, feed in feeds.items() if "cloudseg" in name or name == "resized files"}, 1)
    rows = [[f"loading at 320x480: {name}", f"{rate:,.0f} images/s"] for name, rate in found.items()]
    for precision in ("fp32", "fp16", "bf16") if DEVICE == "cuda" else ():
        rate, share = steps.training_speed(root, scratch, [f"trainer.precision={precision}"])
        rows.append([f"Unet at 320x480 in {precision}", f"{rate:,.0f} images/s, {share:.0%} of a fixed batch"])
    return rows


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        rows, passed = test_rows(Path(folder))
        with contextlib.redirect_stdout(io.StringIO()):
            rows += speed_rows(Path(folder))
    say(f"{machine()}\n{table(['check', 'result'], rows, text_columns=2)}")
    if DEVICE != "cuda":
        say("torch sees no GPU here, so the GPU path was not checked.")
    return 0 if passed and DEVICE == "cuda" else 1


if __name__ == "__main__":
    sys.exit(main())
