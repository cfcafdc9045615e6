"""The inference notebook, as Kaggle runs it: with no network, on hidden images that the pack never saw."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import cloudseg
from tests.helpers import PROJECT, noise, rows_of, save, slow_encode
from tests.volumes.conftest import decathlon, train

# What Kaggle's image lacks, and so must come from the pack.
LACKING = ("cloudseg", "_cloudseg", "_editable", "segmentation_models", "hydra", "antlr4", "onnx", "imagecodecs")
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and not isinstance(arguments[1], str)):
        raise OSError("There is no network.")

sys.addaudithook(refuse)
"""


def like_kaggle(folder, lacking):
    """The interpreter of an environment that has this one's packages, but for some, and cannot reach a network."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.lower().startswith(lacking) and entry.suffix != ".pth":
            (packages / entry.name).symlink_to(entry)
    (packages / "no_network.py").write_text(NO_NETWORK)
    (packages / "no_network.pth").write_text("import no_network\n")
    return folder / "bin" / "python"


def run_the_notebook(python, tmp_path):
    import nbformat

    notebook = nbformat.read(PROJECT / "notebooks" / "offline_submission.ipynb", as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    environment = {"KAGGLE_INPUT": str(tmp_path / "input"), "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    result = subprocess.run([python, "-c", code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.weights
@pytest.mark.parametrize("flags", [[], ["--onnx"]], ids=["torch", "onnx"])
def test_it_submits_the_hidden_images_that_the_sample_names(flags, scenes, cli, tmp_path):
    run = cloudseg.train("data=demo", f"data.root={scenes}", "resize=64x96", "trainer.epochs=8")
    here = "{}.{}".format(*sys.version_info)
    status, printed = cli("pack", run.path, "--out", "input/datasets/me/pack", *flags, "--wheels", here)
    assert status == 0, printed

    hidden = Path("input/competitions/clouds")
    shutil.copytree(scenes / "test_images", hidden / "test_images")
    for number, size in enumerate([(90, 64), (300, 500), (33, 33)]):
        save(hidden / "test_images" / f"hidden{number}.jpg", noise(size, number))
    named = ["hidden1.jpg", "0019.jpg", "hidden0.jpg"]
    model = cloudseg.load("input/datasets/me/pack")
    expected = [
        [f"{name}_{label}", slow_encode(mask)]
        for name in named
        for label, mask in zip(model.classes, model.predict(hidden / "test_images" / name, size=(350, 525)))
    ]
    sample = "".join(f"{row},1 1\n" for row, _ in expected)
    (hidden / "sample_submission.csv").write_text(f"Image_Label,EncodedPixels\n{sample}")

    python = like_kaggle(tmp_path / "kaggle", (*LACKING, "torch") if flags else LACKING)
    run_the_notebook(python, tmp_path)
    assert rows_of("submission.csv") == expected and any(cell for _, cell in expected)


@pytest.mark.slow
@pytest.mark.weights
def test_it_submits_hidden_volumes(command, tmp_path):
    decathlon()
    run = train("model.arch=Slim", "backbone.pretrained=false", "resize=32x32")
    command("pack", run.path, "--out", "input/pack", "--wheels", "{}.{}".format(*sys.version_info))
    shutil.copytree("set/imagesTs", "input/competition/imagesTs")
    python = like_kaggle(tmp_path / "kaggle", (*LACKING, "nrrd", "pynrrd"))
    run_the_notebook(python, tmp_path)
    assert rows_of("submission.csv") == rows_of(run.submission) and len(rows_of(run.submission)) == 24
