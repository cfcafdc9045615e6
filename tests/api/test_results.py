"""What the functions return goes into the others, and draws itself."""

import base64
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cloudseg
from tests.api.conftest import QUICK
from tests.helpers import save, slow_dice

NAMES = ["<b>left</b>", "$right$"]


@pytest.fixture(scope="module")
def run(discs, tmp_path_factory):
    images, masks = discs
    settings = QUICK | {"epochs": 25, "lr": 0.03, "augment": "none", "output": tmp_path_factory.mktemp("runs")}
    return cloudseg.train(data=(images[:15], masks[:15]), classes=NAMES, **settings)


def pictures_in(shown):
    found = re.findall(r'src="data:image/(?:png|jpeg);base64,(.*?)"', shown._repr_html_())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


def test_a_run_predicts_as_its_model_does(run, discs):
    images, true = discs
    expected = cloudseg.load(run).predict(list(images))
    assert slow_dice(np.array(expected), true) > 0.8
    for number, image in enumerate(images):
        save(Path(f"{number}.png"), image)
    for given in (images, iter(images), pd.Series([f"{number}.png" for number in range(20)], index=range(5, 25))):
        np.testing.assert_array_equal(run.predict(given), expected)
    np.testing.assert_array_equal(run.predict("3.png"), expected[3])
    assert run.predict(images[..., 0]).shape == true.shape and run.predict([]) == []
    assert pickle.loads(pickle.dumps(run)).score == run.score


def test_masks_are_ordinary_arrays(run, discs):
    masks, several = run.predict(discs[0][0]), run.predict(list(discs[0][:2]))
    assert repr(masks).startswith("array(") and isinstance(masks.sum(), np.integer) and masks.dtype == np.uint8
    assert {type(masks > 0), type(masks.sum(axis=0)), type(pickle.loads(pickle.dumps(masks)))} == {np.ndarray}
    assert type(pickle.loads(pickle.dumps(several))) is list
    assert masks[0]._repr_html_() is None


def test_masks_are_drawn_over_their_own_images(run, discs):
    images = [np.full((40, 48, 3), level, np.uint8) for level in (10, 80)]
    masks = run.predict(images)
    masks.reverse()
    assert [round(np.median(each), -1) for each in pictures_in(masks)] == [80, 10]
    assert len(pictures_in(run.predict(discs[0]))) == 12


def test_each_result_draws_itself_and_names_stay_text(run, discs, capsys):
    dataset = cloudseg.inspect(discs, classes=NAMES)
    evaluation = cloudseg.evaluate(run, data=dataset)
    for each in (run, dataset, evaluation, run.predict(discs[0][0]), cloudseg.compare(run)):
        html = each._repr_html_()
        assert "&lt;b&gt;left" in html and "<b>left" not in html
        capsys.readouterr()
        each.show()
        page = Path(capsys.readouterr().out.removeprefix("Shown in ").strip())
        assert html[:200] in page.read_text()
        page.unlink()
    assert f"{run.score:.4f}" in run._repr_html_() and len(pictures_in(run)) == 3


def test_evaluate_takes_what_the_others_return(run, discs):
    images, masks = (each[15:] for each in discs)
    found = run.predict(images)
    expected = np.mean([slow_dice(*pair) for pair in zip(found.reshape(-1, 40, 48), masks.reshape(-1, 40, 48))])
    table = pd.DataFrame({"image": list(images), "mask": list(masks), "fold": 0, "group": range(5)})
    pack = cloudseg.pack(cloudseg.load(run), out="handed over")
    for model, data in [
        (run, (images, masks)),
        (cloudseg.load(run), table),
        (cloudseg.load(pack, trust_code=True), cloudseg.inspect((images, masks), classes=NAMES)),
        (run, discs),  # Those that it has learned from are left out, and the three that it held out are not.
    ]:
        result = cloudseg.evaluate(model, data=data)
        assert result.image_scores.score[-5:].mean() == pytest.approx(expected)
        assert len(result.image_scores) == (8 if data is discs else 5)


def test_a_run_is_a_setting_and_a_baseline(run, discs):
    data = cloudseg.inspect(tuple(each[:15] for each in discs), classes=NAMES)
    further = cloudseg.train(data=data, init_from=run, **QUICK)
    assert further.config.model.init_from == str(run.path)
    assert cloudseg.compare(further, run, baseline=run).paths == [run.path, further.path]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda run: cloudseg.evaluate({"a": 1}, data="."),
        lambda run: cloudseg.evaluate(run, data={"a": 1}),
        lambda run: cloudseg.evaluate(run, data=None),
        lambda run: cloudseg.evaluate(run, data=run.config.data.root, metric=3),
        lambda run: cloudseg.load(None),
        lambda run: cloudseg.load(np.zeros((2, 2))),
        lambda run: cloudseg.compare(run, 0.5),
        lambda run: cloudseg.compare(run, baseline=1),
        lambda run: cloudseg.pack(),
        lambda run: cloudseg.pack(run, out=None),
        lambda run: cloudseg.Run(cloudseg.load(run)),
        lambda run: cloudseg.prepare({"root": "."}),
        lambda run: cloudseg.leaderboard(3),
        lambda run: run.predict({"image": "a.png"}),
        lambda run: run.predict(pd.DataFrame({"image": ["a.png"]})),
        lambda run: run.predict(None),
        lambda run: run.predict([3]),
        lambda run: run.predict("."),
        lambda run: run.predict(np.zeros((3, 40, 48), np.uint8)),
        lambda run: run.predict(np.zeros((40, 48, 3), np.uint8))[0].show(),
    ],
)
def test_every_mistake_is_a_cloudseg_error(mistake, run):
    with pytest.raises(cloudseg.CloudsegError):
        mistake(run)
