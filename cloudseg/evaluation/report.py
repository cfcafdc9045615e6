"""`report.html`: one page with everything in it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cloudseg.data.pictures import colour
from cloudseg.evaluation import charts
from cloudseg.evaluation.dice import ceiling
from cloudseg.files import write_text
from cloudseg.resize import Tier, parse_tier

if TYPE_CHECKING:
    from cloudseg.evaluation.comparison import Comparison

_PAGES = Environment(loader=PackageLoader("cloudseg.evaluation"), autoescape=True, undefined=StrictUndefined)
_PAGES.globals.update(arm_colour=charts.arm_colour, arm_letter=charts.arm_letter, class_colour=colour)


def summary_html(comparison: "Comparison") -> str:
    return _PAGES.get_template("summary.html").render(comparison=comparison)


def write_report(comparison: "Comparison", path: Path) -> None:
    shown = comparison.recommended or max(comparison.arms, key=lambda arm: arm.dice.mean())
    drawings = {
        "forest": charts.forest,
        "frontier": charts.frontier,
        "loss": charts.curves("loss", "training loss"),
        "dice": charts.curves("dice", "held-out Dice at 0.5"),
    }
    page = _PAGES.get_template("report.html").render(
        comparison=comparison,
        charts={name: charts.render(draw, comparison) for name, draw in drawings.items()},
        patches={str(arm.run.config.tier): arm.run.examples["patch"] for arm in comparison.arms},
        ceilings=_ceilings(comparison),
        shown=shown,
        examples=shown.run.examples,
    )
    write_text(path, page)


def _ceilings(comparison: "Comparison") -> list[dict[str, Any]]:
    """For the tiers that were trained, and for the preset's others under the baseline's method."""
    run = comparison.arms[0].run
    trained = [arm.run.config.tier for arm in comparison.arms]
    others = [Tier(parse_tier(size), run.config.downsample) for size in run.config.tiers]
    tiers = sorted(dict.fromkeys(trained + others), key=lambda tier: tier.size or (1 << 30,), reverse=True)
    return [
        {"tier": tier, "trained": tier in trained, "dice": ceiling(run.catalog, tier, run.config.data.scoring_size)}
        for tier in tiers
    ]
