"""Planning the flips and turns: those that training uses, and those that prediction averages."""

from typing import NamedTuple

from cloudseg.planning.plan import Plan

FLIP_OF = {"hflip": 2, "vflip": 1, "turn": 4}
"""For each key of `augment`, the position in `FLIPS` of the view that it adds."""


class Views(NamedTuple):
    hflip: bool
    vflip: bool
    turn: bool
    reason: str = ""
    """Why these, if the usual words would not say it."""

    def as_typed(self, plan: Plan) -> "Views":
        hflip, vflip = (bool(plan.value(f"augment.{name}", getattr(self, name))) for name in ("hflip", "vflip"))
        return Views(hflip, vflip, bool(plan.value("augment.turn", self.turn and hflip and vflip)), self.reason)

    def open_in(self, plan: Plan) -> list[str]:
        """Those that are on, and that the user has left to the plan."""
        return [name for name in FLIP_OF if getattr(self, name) and not plan.is_typed(f"augment.{name}")]

    def without(self, names: list[str], reason: str) -> "Views":
        hflip, vflip, turn = (getattr(self, name) and name not in names for name in FLIP_OF)
        return Views(hflip, vflip, turn, reason)


def plan_views(plan: Plan, views: Views, affordable: float) -> int:
    """`affordable` is how many views of each image there is time to predict. Returns how many are."""
    hflip, vflip, turn, reason = views.as_typed(plan)
    usual = {
        (True, True): "Masks lie any way up, so images are flipped and turned."
        if turn
        else "Top and bottom are alike, so images are flipped.",
        (True, False): "Top and bottom differ, so images stay upright.",
        (False, True): "Left and right differ, so images are not mirrored.",
        (False, False): "Left and right differ, as do top and bottom, so nothing is flipped.",
    }
    shares = {"augment.hflip": 0.5 * hflip, "augment.vflip": 0.5 * vflip, "augment.turn": 0.5 * turn}
    plan.choose(reason or usual[hflip, vflip], shares)
    if hflip and vflip and turn and affordable >= 8:
        plan.choose("There is time to average eight views of each image.", {"predict.turns": True})
        return 8
    if hflip and affordable >= 2:
        both = vflip and affordable >= 4
        settings = {"predict.flips": True, "predict.vflip": both}
        plan.choose(f"There is time to average {'four' if both else 'two'} flips.", settings)
        return 4 if both else 2
    return 1
