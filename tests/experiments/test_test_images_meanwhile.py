"""Many test images are decoded while a GPU trains."""

import shutil
import threading
from pathlib import Path

import pytest

import cloudseg
from cloudseg import pipeline
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.stores import shared
from cloudseg.system.errors import CloudsegWarning


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(pipeline, "_trains_on_a_gpu", lambda *arguments: True)
    monkeypatch.setattr(shared, "MANY_TEST_PIXELS", 0)


@pytest.mark.parametrize("more", [[], ["backbone.stored=all"], ["trainer.epochs=auto", "trainer.max_minutes=0.1"]])
def test_they_are_decoded_on_another_thread(more, tiny, request, monkeypatch):
    expected = cloudseg.train(*tiny, *more, "cache.dir=first", "output=first")
    request.getfixturevalue("as_on_a_gpu")
    threads, usual = [], shared.Stores._open

    def spy(stores, config, split, reading=None):
        threads.extend([threading.current_thread()] * (split == "test"))
        return usual(stores, config, split, reading)

    monkeypatch.setattr(shared.Stores, "_open", spy)
    run = cloudseg.train(*tiny, *more, "cache.dir=second")
    assert threads[0] is not threading.main_thread()
    lines = [each.submission.read_text().splitlines() for each in (run, expected)]
    assert len(lines[0]) == len(lines[1]) if len(more) == 2 else lines[0] == lines[1]


def test_a_bad_one_costs_no_training(tiny, scenes, as_on_a_gpu, monkeypatch, capsys):
    shutil.copytree(scenes, "data")
    bad, usual = min(Path("data/test_images").iterdir()).name, ImageFiles.read

    def read(images, name, *arguments, **options):
        if name == bad:
            raise cloudseg.CloudsegError("it does not decode")
        return usual(images, name, *arguments, **options)

    settings = [*tiny[1:], "data.root=data", "cache.dir=cache"]
    with monkeypatch.context() as patch:
        patch.setattr(ImageFiles, "read", read)
        with (
            pytest.warns(CloudsegWarning, match="Training goes on"),
            pytest.raises(cloudseg.CloudsegError, match="decode"),
        ):
            cloudseg.train(*settings)
    assert cloudseg.train(*settings).submission.exists() and "already finished" in capsys.readouterr().out
