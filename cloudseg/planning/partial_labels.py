"""Planning for labels that leave most pixels out."""

from cloudseg.planning.plan import Plan

SCRIBBLES = 0.25
"""Labels that cover less of their images or slices than this are taken for scribbles."""


def plan_scribbles(plan: Plan, labelled: float) -> None:
    """`labelled` is the share of the pixels that are not ignored."""
    if 0 < labelled < SCRIBBLES:
        plan.choices = plan.without(["loss.bce"]).choices
        plan.choose(
            f"Scribbles cover {labelled:.1%} of the pixels, so they weigh more. What lies beyond those of the "
            "background is learned as background.",
            {"loss.bce": float(f"{0.5 / labelled:.2g}"), "loss.scribbles": 1},
        )
