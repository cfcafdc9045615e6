"""Blends: how the predictions of one or more models become the evidence for the decision rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cloudseg.config.schema import RuleConfig
from cloudseg.geometry.resize import DownsampleMethod, Size
from cloudseg.geometry.zoom import mean_zoom
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import histogram
from cloudseg.scoring.predictions import HALF, Prediction


def peaks(prediction: Prediction, share: float) -> np.ndarray:
    """The mean of the highest `share` of each map's probabilities."""
    known = prediction.histograms
    histograms = np.array(list(map(histogram, prediction.maps))) if known is None else known
    count = max(1, round(share * prediction.maps[0].size))
    # Among the highest, the sum of the levels is that of how many reach level 1, level 2 and so on.
    return np.asarray(np.minimum(histograms[:, :0:-1].cumsum(1), count).sum(1) / count / 255)


@dataclass(frozen=True)
class Member:
    """One model's part in a blend."""

    method: DownsampleMethod
    rule: RuleConfig
    mask_weight: int = 1
    """Its weight in the mean of the probability maps."""
    presence_weight: int = 1
    """Its weight in the mean of the presence scores."""

    def presence(self, prediction: Prediction) -> np.ndarray:
        """The score that the gate looks at, by class. `auto` averages the peak with the head, if there is one."""
        if self.rule.gate == "none":
            return np.ones(len(prediction.maps))
        if self.rule.gate == "head":
            return np.array(prediction.head)
        found = peaks(prediction, self.rule.peak_share)
        return (found + prediction.head) / 2 if self.rule.gate == "auto" and prediction.head else found


@dataclass(frozen=True)
class Blend:
    """The weighted mean of some models. One model alone is a blend of one, and the first one's options hold."""

    members: Sequence[Member]
    scoring_size: Size | None
    """The size that masks are scored at, or None for each image's own size."""

    def evidence(self, predictions: Sequence[Prediction], image_size: Size, size: Size | None = None) -> Evidence:
        """Blend one prediction by each member, for an image whose original size is `image_size`.

        The maps come at `size`, if it is given. Presence is always judged at the scoring size, as the rule was fitted.
        """

        def restored_to(size: Size) -> list[tuple[Member, Prediction]]:
            return [
                (member, each.restore(member.method, image_size, size))
                for member, each in zip(self.members, predictions)
            ]

        scoring_size = self.scoring_size or image_size
        pairs = restored_to(scoring_size)
        deciding = [(member, each) for member, each in pairs if member.presence_weight]
        scores = [member.presence(each) for member, each in deciding]
        presence = np.repeat(scores, [member.presence_weight for member, _ in deciding], axis=0).mean(axis=0)
        if size and size != scoring_size:
            pairs = restored_to(size)
        maps = rounded_mean([(member.mask_weight, each.maps) for member, each in pairs if member.mask_weight])
        zoom = mean_zoom([each.zoom for _, each in pairs], [member.mask_weight for member, _ in pairs])
        allowed = (pairs[0][1].black <= HALF) * np.uint8(255) if self.members[0].rule.skip_black else None
        return Evidence(maps, presence, allowed, zoom=zoom)


def rounded_mean(weighted: list[tuple[int, np.ndarray]]) -> np.ndarray:
    if len(weighted) == 1:
        return weighted[0][1]
    count = sum(weight for weight, _ in weighted)
    total = np.full(weighted[0][1].shape, count // 2, np.min_scalar_type(256 * count))
    for weight, maps in weighted:
        total += np.multiply(maps, weight, dtype=total.dtype)
    return np.asarray(total // count, np.uint8)
