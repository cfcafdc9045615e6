from pathlib import Path

import pytest

import cloudseg
from cloudseg.data.finding import search
from cloudseg.overrides.presets import configure
from tests.guarantees.kinds import draw_kind
from tests.volumes.conftest import settings


@pytest.mark.parametrize("kind", ["masks", "volumes"])
def test_a_job_searches_its_folder_once(kind, monkeypatch):
    draw_kind(kind)
    walked, files_at = [], search.files_at
    monkeypatch.setattr(search, "files_at", lambda *arguments: walked.append(arguments) or files_at(*arguments))
    if kind == "masks":  # Under names that only a search finds.
        Path("set/masks").rename("set/drawn")
    cloudseg.train("experiment=auto", *settings("trainer.max_minutes=1"))
    assert len(walked) == 1


def test_composing_makes_no_plan(monkeypatch):
    draw_kind("masks")
    monkeypatch.setattr("cloudseg.planning.auto.brief_for", None)
    assert configure(["data.root=set", "experiment=auto"]).trainer.epochs == 20
