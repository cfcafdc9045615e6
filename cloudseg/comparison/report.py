"""`report.html`: one page with everything in it."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cloudseg.comparison import charts
from cloudseg.comparison.analysis import Analysis
from cloudseg.comparison.errors import Errors, Section
from cloudseg.comparison.evaluation import Evaluation
from cloudseg.data.catalog import Catalog
from cloudseg.data.pictures import colour
from cloudseg.geometry.resize import Size, Tier
from cloudseg.scoring.ceiling import ceiling
from cloudseg.system.files import write_text

_PAGES = Environment(loader=PackageLoader("cloudseg.comparison"), autoescape=True, undefined=StrictUndefined)
_PAGES.globals.update(arm_colour=charts.arm_colour, arm_letter=charts.arm_letter, class_colour=colour)


def summary_html(analysis: Analysis) -> str:
    return _PAGES.get_template("summary.html").render(comparison=analysis)


def evaluation_html(evaluation: Evaluation) -> str:
    return _PAGES.get_template("evaluation.html").render(evaluation=evaluation)


def write_report(analysis: Analysis, path: Path, sections: list[Section] | None = None) -> None:
    """`sections` say where the shown run loses its score, if that has been worked out already."""
    shown = analysis.recommended or analysis.top
    errors = Errors(shown.run, shown.seeds[0])
    alone = len(analysis.arms) == 1 and not analysis.dropped
    if sections is None:
        sections = errors.sections() if alone else [errors.by_class(), errors.by_size()]
    drawings = {
        "forest": charts.forest,
        "frontier": charts.frontier,
        "loss": charts.curves("loss", "training loss"),
        "score": charts.curves("score", f"held-out {analysis.metric.name} at 0.5"),
    }
    page = _PAGES.get_template("report.html").render(
        comparison=analysis,
        charts={
            name: charts.render(draw, analysis)
            for name, draw in drawings.items()
            if not alone or name in ("loss", "score")
        },
        alone=alone,
        headline=errors.headline,
        sections=sections,
        patches={str(arm.run.config.tier): arm.run.folder.examples.patch for arm in analysis.arms},
        ceilings=_ceilings(analysis),
        shown=shown,
        examples=shown.run.folder.examples,
    )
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
    return path.is_file() and b"<title>cloudseg run</title>" in path.read_bytes()


def _rank(tier: Tier, catalog: Catalog) -> tuple[bool, Size]:
    return tier.resize == "native", catalog.entries[0].size_at(tier)
