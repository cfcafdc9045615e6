"""Which rule family a run has."""

from typing import Any

from cloudseg.config.schema import RuleConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.scoring.families import MULTILABEL, Instances, Multiclass, OneObject, Parts, Relative, RuleFamily
from cloudseg.scoring.metrics import METRICS
from cloudseg.scoring.volume_families import ExclusiveSolids, Solids


def family_for(catalog: Catalog, rule: RuleConfig | None = None, metric: str = "") -> RuleFamily:
    """The family that suits a data set's target, the keys of `rule`, and the metric of this name."""
    if catalog.has_volumes:
        by_class = not getattr(METRICS.get(metric), "joins_classes", False)
        return ExclusiveSolids(True, by_class) if catalog.target.exclusive else Solids(bool(catalog.legend), by_class)
    if catalog.target.exclusive:
        return Multiclass(catalog.shares.round(6).tolist())
    if catalog.target.separates_objects:
        return Instances()
    if rule and rule.parts:
        return Parts()
    if rule and rule.one_object:
        return OneObject()
    return Relative() if rule and rule.relative else MULTILABEL


def family_from(content: dict[str, Any]) -> RuleFamily:
    """The inverse of `RuleFamily.to_dict`."""
    for kind in (Solids, ExclusiveSolids):
        if content.get("task") == kind.name:
            return kind(content["apart"], content["by_class"])
    if "shares" in content:
        return Multiclass(content["shares"])
    families = MULTILABEL, Relative(), Parts(), OneObject(), Instances()
    return {each.name: each for each in families}[content.get("task", MULTILABEL.name)]
