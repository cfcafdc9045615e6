"""Whether an image is predicted in bands, and at what scale and with what window the model is then slid over it."""

import math
from dataclasses import dataclass

import numpy as np

from cloudseg.config.schema import TilesConfig
from cloudseg.config.target import Target
from cloudseg.data.profile import SIZE_FACTOR, ImageProfile
from cloudseg.geometry.resize import MAX_PIXELS, Size, Tier
from cloudseg.geometry.spacing import Spacing
from cloudseg.inference.sliding import Slide

_SMALL = 512 * 512
"""Images of up to so many pixels share their batches, even under a model of scenes."""
_SPACING_RANGE = 16
"""A spacing that is further than this from the training images' is taken for another unit, and is not followed."""


@dataclass(frozen=True)
class Scale:
    """What one model knows of the scale that it was trained at."""

    tier: Tier
    tiles: TilesConfig
    profile: ImageProfile
    target: Target
    of_scenes: bool
    by_default: bool
    """`predict.slide`"""
    asked: bool | None
    """What the user has said about sliding, if anything."""

    def slides_over(self, size: Size) -> bool:
        """Whether an image of this size is taken as a larger area than the training images, and not a sharper view."""
        if self.of_scenes or not (self.by_default if self.asked is None else self.asked):
            return False
        return bool((np.array(size) > (1 if self.asked else SIZE_FACTOR) * np.max(self._sizes, axis=0)).any())

    def in_bands(self, size: Size) -> bool:
        return math.prod(size) > (_SMALL if self.of_scenes else MAX_PIXELS) or self.slides_over(size)

    @property
    def _sizes(self) -> tuple[Size, ...]:
        """An old pack does not say how large its images were. Then they are taken to have had the model's size."""
        return self.profile.sizes or (self.tier.size or (self.tiles.window if self.tiles.size else (512, 512)),)

    def slide(self, size: Size, spacing: Spacing | None) -> Slide:
        tier, known = self.tier, self.profile.spacing
        usual = self.profile.usual_size or self._sizes[len(self._sizes) // 2]
        trained = tier.size_for(usual, known)
        if self.slides_over(size) and not tier.spacing:
            finer = np.divide(spacing, known) if spacing and known else np.ones(2)
            finer = finer if np.abs(np.log(finer)).max() <= math.log(_SPACING_RANGE) else np.ones(2)
            factors = finer * (np.divide(tier.size, usual) if tier.size else tier.scale or 1)
            height, width = np.maximum(np.rint(size * factors), 1).astype(int).tolist()
        else:
            height, width = tier.size_for(size, spacing or known)
        has_tiles = self.tiles.mode != "none"
        window = self.tiles.window if has_tiles else trained
        step = self.tiles.step if has_tiles else max(1, 3 * min(trained) // 4)
        return Slide((height, width), window, step, self.target, self.profile.blank_is_empty)
