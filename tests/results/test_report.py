"""A run's report, in Chromium."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import save
from tests.results import conftest
from tests.results.conftest import SIZE, discs

NAME = "<img src=x onerror=alert(1)> & '<!--<script>"
CLASS = "</script><b>{{x}}"
SIGHTS = {
    "full colour": np.eye(3),
    "no red cones": np.array([[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]),
    "no green cones": np.array([[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]),
}
"""Machado, Oliveira and Fernandes (2009)."""

pytestmark = pytest.mark.browser


def train(*changes):
    return conftest.train("report=true", *changes)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    """Opens a file, offline. Any error, dialog or request fails the test."""
    faults, contexts = [], []

    def open_page(path, width=1280):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, offline=True))
        page, address = contexts[-1].new_page(), Path(path).absolute().as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or faults.append(asked.url))
        page.goto(address)
        page.wait_for_selector("#cards canvas[data-view]")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def captions(page):
    return page.locator("#cards figcaption").all_text_contents()


def shown(page, view):
    page.locator("#views span", has_text=view).click()
    canvas = page.wait_for_selector(f"#cards figure:first-child canvas[data-view={view}]")
    return np.array(Image.open(io.BytesIO(canvas.screenshot())).convert("RGB").resize(SIZE[::-1], Image.BOX), float)


@pytest.mark.parametrize("width", [360, 1280])
def test_held_out_images_are_browsed_and_names_stay_text(opened, width):
    discs(30, lambda number, mask: mask * (number != 3), names={3: NAME})
    run = train(f"data.classes=['{CLASS}']", "name=<i>first")
    page = opened(run.path / "report.html", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert f"{run.score:.4f}" in page.inner_text(".verdict") and CLASS in page.inner_text("table")
    assert "as each method sees it" not in page.inner_text("body")
    assert captions(page)[0].startswith(f"{NAME}.png: Dice 0.000") and len(captions(page)) == 24
    page.click("#more")
    scores = [float(each.partition(": Dice ")[2][:5]) for each in captions(page)]
    assert len(scores) == 30 and scores == sorted(scores)
    page.select_option("#order", label="best first")
    assert f"{max(scores):.3f}" in captions(page)[0]
    page.select_option("#kind", "false alarm")
    assert len(captions(page)) == 1
    page.select_option("#kind", "")
    page.fill("#search", "07")
    page.click("#cards figure")
    assert page.locator("#zoom canvas:visible").count() == 4 and "07.png" in page.inner_text("#zoom")
    assert page.evaluate("document.getElementById('zoom').getBoundingClientRect().right") <= width


@pytest.mark.parametrize("ground", [(110, 70, 0), (0, 90, 255), (0, 0, 0)], ids=str)
def test_right_missed_and_false_areas_are_told_apart_with_any_sight(opened, ground):
    discs(4)
    image, mask = np.full((*SIZE, 3), ground, np.uint8), np.zeros(SIZE, np.uint8)
    image[:24], mask[:, :32] = (255, 60, 60), 255
    save(Path("set/images/00.png"), image)
    save(Path("set/masks/00.png"), mask)
    page = opened(train().path / "report.html")
    page.fill("#search", "00")
    views = {view: shown(page, view) for view in ("image", "truth", "prediction", "difference")}
    quarters = {
        "right": np.s_[4:20, 4:28],
        "false": np.s_[4:20, 36:60],
        "missed": np.s_[28:44, 4:28],
        "none": np.s_[28:44, 36:60],
    }

    def tinted(view):
        return {name for name, at in quarters.items() if np.abs(views[view] - views["image"])[at].mean() > 8}

    assert tinted("truth") == {"right", "missed"} and tinted("prediction") == {"right", "false"}
    for matrix in SIGHTS.values():
        seen = np.array([views["difference"][at].mean(axis=(0, 1)) @ matrix.T for at in quarters.values()])
        assert (np.linalg.norm(seen[:, None] - seen, axis=2) + 999 * np.eye(4)).min() > 60


def test_classes_keep_their_masks_colours_and_can_be_picked(opened):
    def coloured(number, mask):
        colours = np.zeros((*SIZE, 3), np.uint8)
        colours[mask > 0] = (0, 200, 40)
        colours[:6, :6] = (90, 0, 250) if number < 2 else 0
        return colours

    discs(6, coloured)
    page = opened(train("model.arch=tests.plugins.Tiny").path / "report.html")
    colours = page.evaluate("JSON.parse(document.getElementById('gallery').textContent).colours")
    assert [0, 200, 40] in colours and [90, 0, 250] in colours
    page.select_option("#class", str(colours.index([90, 0, 250])))
    page.select_option("#kind", "missed")
    assert sorted(each[:6] for each in captions(page)) == ["00.png", "01.png"]


@pytest.mark.slow
def test_the_other_pages_open(opened, command):
    discs(12, lambda number, mask: mask * (number != 3))
    run = train()
    command("errors", run.path, "--labels")
    assert "03.png" in captions(opened(run.path / "labels.html"))[0]
    command("evaluate", run.path, "--data", "set", "--out", "scores", "--include-seen")
    assert len(captions(opened("scores/report.html"))) == 12
    before = (run.path / "report.html").read_bytes()
    shutil.rmtree("set")
    command("errors", run.path)
    assert (run.path / "report.html").read_bytes() == before
