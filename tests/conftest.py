import gc
import os
import shutil
from collections import Counter
from pathlib import Path

import cloudseg

# Before torch loads: the tests run two at a time, and idle OpenMP threads would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
if not os.environ.get("CLOUDSEG_TEST_WEIGHTS"):
    os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
from hypothesis import settings

from cloudseg.data.sources.demo import write_demo
from tests.helpers import PROJECT, TINY

gc.set_threshold(
    50_000
)  # As the command line does. Searching torch's objects for garbage takes a twentieth of the time.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

SWITCHES = {"real_data": "CLOUDSEG_TEST_DATA", "weights": "CLOUDSEG_TEST_WEIGHTS", "slow": "CLOUDSEG_TEST_SLOW"}


def pytest_collection_modifyitems(items):
    """Of a test that is marked `sampled(n)`, every nth case is quick and the others are slow."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.args[0]:
                item.add_marker("slow")
            seen[item.function] += 1


def pytest_runtest_setup(item):
    for marker, variable in SWITCHES.items():
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            pytest.skip(f"{variable} is not set")
    if item.get_closest_marker("browser") and not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PROJECT), os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["CLOUDSEG_TEST_DATA"])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """18 training and 3 test scenes of 140x210, in the competition's layout. Copy it before changing it."""
    root = tmp_path_factory.mktemp("scenes")
    write_demo(root, 18, 3, (140, 210))
    return root


@pytest.fixture(scope="session")
def tiny(scenes):
    """Overrides for a run that takes a fraction of a second."""
    return [f"data.root={scenes}", *TINY]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status and all that it printed."""
    from cloudseg.cli.main import execute

    def call(*arguments):
        status = execute([str(each) for each in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return call


@pytest.fixture
def command(cli, capsys):
    """Runs a command that must end with `status`, and gives what it printed."""

    def call(*arguments, status=0):
        capsys.readouterr()
        ended, printed = cli(*arguments)
        assert ended == status, printed
        return printed

    return call


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """Gives a test its own copy of a run with its data and its cache. `make` writes and trains those the first time."""
    made = {}

    def copy(name, make):
        if name not in made:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder := tmp_path_factory.mktemp(name))
                made[name] = folder, make().path
        folder, path = made[name]
        shutil.copytree(folder, ".", dirs_exist_ok=True)
        settings = path / "config.yaml"
        settings.write_text(settings.read_text().replace(str(folder), str(Path.cwd())))
        return cloudseg.Run(path)

    return copy
