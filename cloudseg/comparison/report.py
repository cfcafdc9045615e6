"""`report.html`: one page with everything in it."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cloudseg.comparison import charts
from cloudseg.comparison.advice import NextStep
from cloudseg.comparison.analysis import Analysis
from cloudseg.comparison.errors import Errors, ErrorSection
from cloudseg.comparison.evaluation import Evaluation
from cloudseg.comparison.gallery import Card, Pixels, gallery_of, held_out_cards
from cloudseg.comparison.pixels import from_files, label_places
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.resize import Size, Tier, show_size
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.scoring.ceiling import ceiling
from cloudseg.scoring.score_table import class_table, headline
from cloudseg.system.files import write_text

PAGES = Environment(loader=PackageLoader("cloudseg.comparison"), autoescape=True, undefined=StrictUndefined)
PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
PAGES.filters["first_line"] = lambda value: (inspect.getdoc(value) or "").partition("\n")[0]
PAGES.globals.update(arm_colour=charts.arm_colour, arm_letter=charts.arm_letter)


def summary_html(analysis: Analysis) -> str:
    return PAGES.get_template("summary.html").render(comparison=analysis)


def evaluation_html(evaluation: Evaluation) -> str:
    gallery = gallery_of(evaluation.catalog, evaluation.metric, evaluation.cards(), len(evaluation.catalog))
    sizes = charts.agreements(evaluation.cases)
    return PAGES.get_template("evaluation.html").render(evaluation=evaluation, gallery=gallery, sizes=sizes)


def write_report(analysis: Analysis, path: Path) -> None:
    shown = analysis.recommended or analysis.top
    errors = Errors(shown.run, shown.seeds[0])
    if len(analysis.arms) == 1 and not analysis.dropped:
        write_run_report(errors, from_files(shown.run), path)
        return
    drawings = {"forest": charts.forest, "frontier": charts.frontier, **_curves(analysis)}
    page = PAGES.get_template("report.html").render(
        comparison=analysis,
        charts={name: charts.render(draw, analysis) for name, draw in drawings.items()},
        headline=errors.headline,
        sections=[errors.by_class(), errors.by_size()],
        patches={str(arm.run.config.tier): arm.run.folder.examples.patch for arm in analysis.arms},
        ceilings=_ceilings(analysis),
        shown=shown,
        examples=shown.run.folder.examples,
    )
    with in_place_of_ours(path):
        write_text(path, page)


def _curves(analysis: Analysis) -> dict[str, Callable[..., None]]:
    score = f"held-out {analysis.metric.name} at 0.5"
    return {"loss": charts.curves("loss", "training loss"), "score": charts.curves("score", score)}


def write_run_report(
    errors: Errors,
    pixels: Pixels | None,
    path: Path,
    sections: list[ErrorSection] | None = None,
    advice: NextStep | None = None,
) -> None:
    """One run's page. `sections` say where it loses its score, if that has been worked out already."""
    run, scores = errors.run, errors.scores
    analysis = Analysis([run])
    logs = analysis.arms[0].logs
    has_points = {name: logs and sum(row[name] is not None for row in logs[0]) > 1 for name in ("loss", "score")}
    cards = held_out_cards(errors, pixels)
    page = PAGES.get_template("run.html").render(
        run=run,
        errors=errors,
        headline=headline(scores.score, scores, show_size(run.config.data.scoring_size), run.config.data.validation),
        class_table=class_table(scores),
        ceiling=errors.ceiling,
        advice=advice,
        gallery=gallery_of(run.catalog, scores.metric, cards, len(scores.folds)),
        has_pixels=bool(pixels),
        sections=errors.overview() if sections is None else sections,
        charts={name: charts.render(draw, analysis) for name, draw in _curves(analysis).items() if has_points[name]},
    )
    with in_place_of_ours(path):
        write_text(path, page)


def write_labels_report(errors: Errors, headline: str, notes: dict[int, Card], path: Path) -> None:
    """A page of some held-out images. `notes` has more for each one's card, by its position, in the page's order."""
    run, pixels = errors.run, from_files(errors.run)
    cards = held_out_cards(errors, pixels, list(notes))
    places = label_places(run, [card["id"] for card in cards])
    cards = [card | note | {"label": place} for card, note, place in zip(cards, notes.values(), places)]
    gallery = gallery_of(run.catalog, errors.scores.metric, cards, len(errors.scores.folds), is_ranked=True)
    page = PAGES.get_template("labels.html").render(
        run=run, headline=headline, gallery=gallery, has_pixels=bool(pixels)
    )
    with in_place_of_ours(path):
        write_text(path, page)


def _ceilings(analysis: Analysis) -> list[dict[str, Any]]:
    """The ceilings of the tiers that were trained, and of the preset's others under the baseline's method."""
    run = analysis.arms[0].run
    trained = [arm.run.config.tier for arm in analysis.arms]
    others = [Tier.parse(size, run.config.downsample) for size in run.config.tiers]
    tiers = sorted(dict.fromkeys(trained + others), key=lambda tier: _rank(tier, run.catalog), reverse=True)
    size = run.config.data.scoring_size
    return [
        {
            "tier": tier,
            "trained": tier in trained,
            "score": ceiling(run.catalog, tier, size, analysis.metric, rule=run.config.rule),
        }
        for tier in tiers
    ]


def is_of_one_run(path: Path) -> bool:
    """Whether there is a report at `path` that is about one run, as `cloudseg errors` writes."""
    return path.is_file() and b"cloudseg run</title>" in path.read_bytes()


def _rank(tier: Tier, catalog: Catalog) -> tuple[bool, Size]:
    return tier.resize == "native", catalog.entries[0].size_at(tier)
