"""`make gpu-check`: each GPU path against the CPU, then the tests marked `gpu` and a short benchmark."""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import loaders, steps
from benchmarks.gpu_against_cpu import Checks, Failed
from benchmarks.timing import DEVICE, TIER, linked, machine, rates
from cloudseg.data.sources.demo import write_demo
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
    for precision in ("fp32", "fp16", "bf16"):
        rate, share = steps.training_speed(root, scratch, [f"trainer.precision={precision}"])
        rows.append([f"Unet at 320x480 in {precision}", f"{rate:,.0f} images/s, {share:.0%} of a fixed batch"])
    return rows


def main() -> int:
    """Each result is printed as it comes, so a run that is cut short still has the first ones."""
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="without a GPU, try the checks on the CPU")
    if DEVICE != "cuda" and not parser.parse_args().rehearse:
        say("torch sees no GPU here, so nothing was checked.")
        return 1
    say(machine())
    began = time.monotonic()
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name, check in Checks(Path(folder), DEVICE).in_order().items():
            try:
                result = f"ok      {name}: {check()}"
            except (Failed, subprocess.TimeoutExpired) as error:
                result, passed = f"FAILED  {name}: {error}", False
            say(f"{time.monotonic() - began:4.0f} s  {result}")
        if DEVICE == "cuda":
            rows, tests_passed = test_rows(Path(folder))
            with contextlib.redirect_stdout(io.StringIO()):
                rows += speed_rows(Path(folder))
            say(table(["check", "result"], rows, text_columns=2))
            passed &= tests_passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
