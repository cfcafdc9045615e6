"""Fail if installing cloudseg would replace a package that Kaggle ships. Run it with a throwaway Python 3.12.

Kaggle's packages are entered as installed, by their metadata alone, and pip then says what it would install.
"""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).absolute().parent
PIP = [sys.executable, "-m", "pip", "install", "--quiet"]


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


lines = (HERE / "kaggle-packages.txt").read_text().splitlines()
shipped = {canonical(name): version for name, version in (line.split("==") for line in lines if line[:1].isalpha())}
subprocess.run([*PIP, f"pip=={shipped.pop('pip')}"], check=True)
for name, version in shipped.items():
    info = Path(sysconfig.get_path("purelib"), f"{name}-{version}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

for extras in ("", "[dicom,hdf5,lmdb,onnx,tensorboard,tune]"):
    command = [*PIP, "--dry-run", "--report", "-", f"{HERE.parent}{extras}"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    added = {canonical(each["metadata"]["name"]): each["metadata"]["version"] for each in report["install"]}
    if replaced := [f"{name} {shipped[name]} with {added[name]}" for name in added if name in shipped]:
        sys.exit(f"Installing cloudseg{extras} on Kaggle would replace {', '.join(replaced)}.")
    print(f"cloudseg{extras} adds {len(added)} packages on Kaggle, and replaces none.")
