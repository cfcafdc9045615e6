"""A run's report, in Chromium."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cloudseg
from tests.helpers import save
from tests.results import conftest
from tests.results.conftest import SIZE, discs
from tests.volumes import conftest as volumes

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

    def open_page(path, width=1280, has_gallery=True):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, offline=True))
        page, address = contexts[-1].new_page(), Path(path).absolute().as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or faults.append(asked.url))
        page.goto(address)
        page.wait_for_selector("#cards canvas[data-view]" if has_gallery else "h1")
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
    assert page.locator("#zoom figure > canvas:visible").count() == 4 and "07.png" in page.inner_text("#zoom")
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


def test_the_address_keeps_the_state_and_a_change_shows_its_first_results(opened):
    discs(60)
    run = train("name=first")
    page = opened(run.path / "report.html")
    assert page.title() == "first · cloudseg run"
    page.click("#more")
    assert page.evaluate("[...document.querySelectorAll('#cards button')].indexOf(document.activeElement)") == 24
    page.locator("#cards figure").last.scroll_into_view_if_needed()
    page.select_option("#order", label="best first")
    assert 0 < page.locator("#cards figure").first.bounding_box()["y"] < 400
    page.fill("#search", " 1 ")
    before = captions(page)
    assert len(before) == 15
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert captions(page) == before and page.input_value("#order") == "-1"
    page.click("#clear")
    assert len(captions(page)) == 24 and page.url.endswith("#") and page.input_value("#order") == "1"


@pytest.mark.parametrize("width", [360, 1280])
def test_the_dialog_works_by_keyboard_and_back_closes_it(opened, width):
    discs(6)
    page = opened(train().path / "report.html", width)
    names = captions(page)
    for key, leave in [("Enter", page.go_back), ("Space", lambda: page.keyboard.press("Escape"))]:
        page.locator("#cards button").nth(1).focus()
        page.keyboard.press(key)
        assert names[1].startswith(page.inner_text("#title"))
        page.keyboard.press("ArrowRight")
        assert names[2].startswith(page.inner_text("#title"))
        page.locator("#zoom figure").last.scroll_into_view_if_needed()
        assert 0 < page.locator("#close").bounding_box()["y"] < 150
        leave()
        page.wait_for_selector("#zoom", state="hidden")
        assert page.evaluate("document.activeElement === document.querySelectorAll('#cards button')[1]")
        assert "card=" not in page.url and "report.html" in page.url


def test_objects_have_their_fates_names_and_one_zoom(opened):
    boxes = {
        "matched": [(2, 2)],
        "split": [(2, 20), (2, 35)],
        "missed": [],
        "merged": [(22, 2), (22, 10)],
        "false": [(22, 44)],
    }
    image, labels = np.full((*SIZE, 3), 70, np.uint8), np.zeros(SIZE, np.uint8)
    for top, left in (corner for own in boxes.values() for corner in own):
        image[top : top + 8, left : left + 8] = 255, 60, 60
    image[22:30, 18:26] = 255, 60, 60
    labels[2:10, 2:10], labels[2:10, 20:43], labels[2:10, 50:58] = 1, 2, 3
    labels[22:30, 2:10], labels[22:30, 10:18], labels[22:30, 18:26] = 4, 5, 6
    for name in "ab":
        save(Path(f"set/images/{name}.png"), image + (name == "b") * (image < 255).astype(np.uint8))
        save(Path(f"set/masks/{name}.png"), labels)
    run = train("metric=object_ap", "data.values={other:cell}", "data.groups=none")
    page = opened(run.path / "report.html")
    assert captions(page)[0].endswith("1 matched, 1 missed, 1 false, 1 split, 3 merged")
    page.click("#cards figure")
    page.wait_for_selector("#zoom canvas[data-view=difference]")
    views = page.locator("#zoom figure > canvas")
    box = views.first.bounding_box()

    def under(row, column):
        page.mouse.move(box["x"] + box["width"] * column / SIZE[1], box["y"] + box["height"] * row / SIZE[0])
        return page.inner_text("#under")

    assert under(6, 54) == "True: cell (missed). Predicted: nothing." and "Predicted: cell (false)" in under(26, 48)
    assert "cell" in page.inner_text("#zoom figure:nth-child(2)") and "split" in page.inner_text(
        "#zoom figure:last-child"
    )
    pictures = "canvases => canvases.map((each) => each.toDataURL())"
    before = views.evaluate_all(pictures)
    page.click("#in")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    assert all(old != new for old, new in zip(before, views.evaluate_all(pictures)))
    assert "True: cell (merged)" in under(28, 6)  # That is now row 26 and column 19.


@pytest.mark.slow
def test_suspects_are_marked_filtered_and_copied(opened, command):
    discs(12, lambda number, mask: mask * (number != 3))
    command("errors", (run := train()).path, "--labels")
    page = opened(run.path / "labels.html")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.select_option("#kind", "suspect")
    (caption,) = captions(page)
    assert "perhaps missing" in caption and caption.endswith(str(Path("set/masks/03.png").absolute()))
    assert page.locator("#cards .suspect").count() == 1
    page.click("#copy")
    assert page.evaluate("navigator.clipboard.readText()") == "03.png"


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_comparisons_volumes_and_confusion_matrices(opened, command, width):
    for number in range(6):
        for folder, values in zip(("images", "labels"), volumes.volume(number)):
            volumes.stack(f"set/{folder}/{number}.tif", values)
    runs = [
        volumes.train("data.volumes=true", "report=true", "task=multiclass", "fold=all", f"trainer.lr={lr}")
        for lr in (0, 1e-9)
    ]
    cloudseg.compare(runs).write_report("both.html")
    command("evaluate", runs[0].path, "--data", "set", "--out", "scores", "--include-seen")
    for file in (runs[0].path / "report.html", "both.html", "scores/report.html"):
        page = opened(file, width, has_gallery=file != "both.html")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every((each) => each.naturalWidth > 0)")
        assert ("Confusion matrix" in page.inner_text("body")) == (file != "scores/report.html")
        assert not re.search(r"\b(nan|None|undefined)\b", page.inner_text("body"))
