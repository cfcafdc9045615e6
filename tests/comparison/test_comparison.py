import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.geometry.resize import Tier
from cloudseg.runs.find import find_runs
from cloudseg.runs.folder import write_definition
from cloudseg.scoring.ceiling import ceiling
from cloudseg.scoring.metrics import DICE
from tests.helpers import box, data_set, slow_encode


def test_arms_average_their_seeds_inside_each_fold(study):
    comparison = cloudseg.compare(study)
    table, runs = comparison.table, find_runs([study])
    assert table.arm.tolist() == ["downsample=stride", "downsample=area"] and table.seeds.tolist() == [2, 2]
    dice = np.reshape([run.dice for run in runs], (2, 2))
    assert table.dice.tolist() == pytest.approx(dice.mean(axis=1))
    by_fold = np.reshape([list(run.summary["by_fold"].values()) for run in runs], (2, 2, 3)).mean(axis=1)
    differences = by_fold[1] - by_fold[0]
    assert table.high[1] == pytest.approx(
        differences.mean() + 4.30265 * differences.std(ddof=1) * (1 / 3 + 1 / 2) ** 0.5, abs=1e-6
    )
    assert comparison.seed_noise == pytest.approx(np.sqrt(dice.var(axis=1, ddof=1).mean()))
    assert all(words in str(comparison) for words in ["Seed noise", "could detect", "these trained models only"])
    assert "<table>" in comparison._repr_html_()
    assert cloudseg.compare(study, baseline="downsample=area").table.difference[1] == pytest.approx(-differences.mean())


def test_an_arm_that_is_too_close_to_tell_gets_advice_on_seeds(study):
    comparison = cloudseg.compare(study, margin=1e-6)
    assert comparison.table.verdict[1] == "cannot tell" and re.search("area: .*more seed", str(comparison))
    assert "more seed" not in str(cloudseg.compare(study, margin=0.9))


def test_json_csv_and_report_need_neither_torch_nor_the_data(study, cli):
    shutil.copytree(study, "moved")
    program = """
import sys, cloudseg.cli.main
cloudseg.cli.main.execute(["compare", "moved", "--json"])
assert "torch" not in sys.modules"""
    result = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert result["keys"] == ["downsample"] and Path("moved/report.html").exists()
    rows = list(csv.DictReader(io.StringIO(cli("compare", "moved", "--csv")[1])))
    assert [float(row["dice"]) for row in rows] == [arm["dice"] for arm in result["arms"]]


@pytest.mark.parametrize("folds", [[0], [0, 1, 2]])
def test_no_image_is_scored_by_a_rule_that_saw_its_truth(study, folds):
    run = find_runs([study])[0]
    scores = run.scores(folds)
    counts, others = scores.counts, scores.parts != scores.parts[0]
    emptied = replace(counts, true=counts.true * others[:, None], overlaps=counts.overlaps * others[:, None, None])
    pair = scores, run.scores(folds, emptied)
    part_rules = [each.part_rules[scores.parts[0]].to_dict(list("abcd")) for each in pair]
    final_rules = [each.final_rule.to_dict(list("abcd")) for each in pair]
    assert part_rules[0] == part_rules[1] and len(set(scores.parts)) == (3 if len(folds) == 3 else 5)
    assert final_rules[0] != final_rules[1]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("folds=2", "folds differ"),
        ("data.submission_size=70x105", "scoring sizes differ"),
        ("data.order=rows", "data differ"),
    ],
)
@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
def test_unlike_runs_are_never_compared(study, tiny, change, reason):
    unlike = cloudseg.train(*tiny, change)
    with pytest.raises(cloudseg.CloudsegError, match=reason):
        cloudseg.compare(find_runs([study])[0], unlike)
    (note,) = cloudseg.compare(study, unlike).notes
    assert reason in note and str(unlike.path) in note


def test_one_shared_fold_gives_a_bootstrap_and_no_verdict(study, tiny):
    comparison = cloudseg.compare(study, cloudseg.train(*tiny, "downsample=linear"))
    assert comparison.folds == [0] and comparison.verdict.startswith("Cannot tell") and len(comparison.notes) == 2
    assert comparison.table.bootstrap_low[2] <= comparison.table.difference[2] <= comparison.table.bootstrap_high[2]


@pytest.mark.parametrize("cheap", ["stride", "area"])
@pytest.mark.parametrize("dearer", [1200, 660])
def test_the_cheapest_of_tied_arms_is_recommended_unless_their_times_are_alike(study, cheap, dearer):
    shutil.copytree(study, "copy")
    for run in find_runs(["copy"]):
        identity = replace(run.identity, prepare_seconds=600 if run.config.downsample == cheap else dearer)
        write_definition(run.path, identity, run.catalog, run.folder.holdout)
    result = cloudseg.compare("copy", margin=0.9).to_dict()
    best = max(result["arms"], key=lambda arm: arm["dice"])["arm"]
    assert result["recommended"] == (f"downsample={cheap}" if dearer == 1200 else best)


def test_names_stay_text(tmp_path, tiny, cli):
    names, label = [f"=<i>{n}$\\frac{{$.png".replace("\\", "") for n in range(6)], "<script>[bold]&"
    table = "ImageId,ClassId,EncodedPixels\n" + "".join(f"{name},{label},1 9\n" for name in names)
    root = data_set(tmp_path / "in", table, names, (8, 8))
    status, printed = cli("train", "-m", *tiny, f"data.root={root}", "downsample=area,stride")
    page = Path("runs/report.html").read_text()
    assert status == 0 and label in printed
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;[bold]&amp;" in page and "&lt;i&gt;" in page
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="([^"]*)"', page))
    assert next(Path("runs").glob("*/folds.csv")).read_text().splitlines()[1].startswith("'=<i>0")


def test_the_ceiling(tmp_path):
    # One line, which the tier's grid either meets (and widens to four) or misses.
    rows = [f"{name},{slow_encode(box((16, 16), 0, left, 16, left + 1))}" for name, left in (("a", 6), ("b", 7))]
    catalog = cloudseg.prepare(data_set(tmp_path, "id,rle\n" + "\n".join(rows), size=(16, 16))).catalog
    assert ceiling(catalog, Tier((4, 4)), None, DICE) == pytest.approx((2 / 5 + 0) / 2)
    assert ceiling(catalog, Tier((16, 16)), None, DICE) == 1


def test_a_refusal_names_the_runs_that_would_blend(study, tiny, cli):
    mine = [cloudseg.train(*tiny, "folds=2", f"seed={seed}", "output=my runs").path for seed in (0, 1)]
    status, printed = cli("submit", find_runs([study])[0].path, *mine, "--out", "out.csv")
    assert status == 1 and "(3 and 2 of them)" in printed
    assert shlex.split(printed.partition("such as: ")[2]) == [str(path) for path in mine]


def test_a_model_that_predicts_nothing_is_called_out(tiny, cli):
    printed = cli("train", "-m", *tiny, "model.arch=tests.plugins.Blind", "trainer.epochs=1", "seed=0,1")[1]
    assert "no better than predicting nothing" in printed and "No arm is better than predicting nothing" in printed
    assert "12 rows at 350x525 size, 0 with a mask" in printed
