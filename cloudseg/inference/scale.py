"""At what scale a model takes an image, and with what window it is then slid over it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from cloudseg.config.schema import TilesConfig
from cloudseg.config.target import Target
from cloudseg.data.inspection.profile import SPACING_RANGE, ImageProfile
from cloudseg.geometry.resize import MAX_PIXELS, Size, Tier, side_of
from cloudseg.geometry.spacing import Spacing
from cloudseg.inference.sliding import Slide
from cloudseg.scoring.look import Look

_SMALL = 512 * 512
"""Images of up to so many pixels share their batches, even under a model of scenes."""
_WIDE = 2048 * 2048
"""An area of more pixels is taken window by window, even by a network that could take it whole."""
_SAME_SPACING, _SAME_SIZE = 1.25, 1.6
"""Within these ratios of the training images, an image is taken as they were."""


class Way(Enum):
    """What an image is taken to show."""

    USUAL = "as the training images did"
    AREA = "more or less ground, at their scale"
    VIEW = "as much as they did, in more or fewer pixels"
    SPACING = "what its spacing says"


def usual_sides(sizes: Sequence[Size]) -> tuple[float, float] | None:
    """The range of `side_of` within which an image is taken as the training images of these sizes were."""
    return (min(map(side_of, sizes)) / _SAME_SIZE, max(map(side_of, sizes)) * _SAME_SIZE) if sizes else None


def _is_within(value: float, known: Sequence[float], ratio: float) -> bool:
    return min(known) / ratio <= value <= max(known) * ratio


@dataclass(frozen=True)
class Scale:
    """What one model knows of the scale that it was trained at."""

    tier: Tier
    tiles: TilesConfig
    profile: ImageProfile
    target: Target
    of_scenes: bool
    asked: bool | None
    """What the user has said about sliding, if anything."""
    look: Callable[[], Look | None]

    def ways(self, size: Size, spacing: Spacing | None) -> list[Way]:
        """The way to take an image, or both of those that it may be. The first is what the tier does by itself."""
        if self.tier.spacing or self.asked is False:
            return [Way.USUAL]
        if self._finer(spacing) is not None:
            assert spacing
            side, known = math.sqrt(math.prod(spacing)), self.profile
            if self.tier.size and not self.of_scenes:
                extents = known.extents or [
                    side_of(each) * math.sqrt(math.prod(known.spacing or ())) for each in self._sizes
                ]
                is_usual = _is_within(side * side_of(size), extents, _SAME_SPACING)
            else:
                is_usual = _is_within(side, known.spacings or known.spacing or (), _SAME_SPACING)
            return [Way.USUAL if is_usual else Way.SPACING]
        if self.of_scenes or size == self.tier.size:  # The second has been resized for the model already.
            return [Way.USUAL]
        if self.asked:
            return [Way.AREA if (np.array(size) > np.max(self._sizes, axis=0)).any() else Way.USUAL]
        if _is_within(side_of(size), list(map(side_of, self._sizes)), _SAME_SIZE):
            return [Way.USUAL]
        if math.prod(size) > MAX_PIXELS:  # No camera takes such a photo.
            return [Way.AREA]
        if self.profile.is_one_scale is not None:
            return [Way.AREA if self.profile.is_one_scale else Way.VIEW]
        return [Way.VIEW, Way.AREA] if self.tier.size else [Way.AREA, Way.VIEW]

    def is_plain(self, way: Way) -> bool:
        """Whether an image that is taken this way is just resized by the tier."""
        return way in (Way.USUAL, Way.VIEW if self.tier.size else Way.AREA)

    def in_bands(self, size: Size, way: Way) -> bool:
        is_wide = way is Way.AREA and (bool(self.asked) or math.prod(size) > _WIDE)
        return math.prod(size) > (_SMALL if self.of_scenes else MAX_PIXELS) or not self.is_plain(way) or is_wide

    def _finer(self, spacing: Spacing | None) -> np.ndarray | None:
        """The training images' pixels in one of an image's, along each axis, if both spacings are known."""
        if not (spacing and self.profile.spacing):
            return None
        finer = np.divide(spacing, self.profile.spacing)
        return finer if np.abs(np.log(finer)).max() <= math.log(SPACING_RANGE) else None

    @property
    def _sizes(self) -> tuple[Size, ...]:
        """A pack may not say how large its images were. Then they are taken to have had the model's size."""
        return self.profile.sizes or (self.tier.size or (self.tiles.window if self.tiles.size else (512, 512)),)

    def slide(self, size: Size, spacing: Spacing | None, way: Way) -> Slide:
        tier, known = self.tier, self.profile.spacing
        usual = self.profile.usual_size or self._sizes[len(self._sizes) // 2]
        trained = tier.size_for(usual, known)
        if self.is_plain(way) or tier.spacing:
            height, width = tier.size_for(size, spacing or known)
        else:
            finer = {Way.VIEW: side_of(usual) / side_of(size), Way.SPACING: self._finer(spacing)}.get(way)
            factors = (1 if finer is None else finer) * (np.divide(tier.size, usual) if tier.size else tier.scale or 1)
            height, width = np.maximum(np.rint(np.multiply(size, factors)), 1).astype(int).tolist()
        has_tiles = self.tiles.mode != "none"
        window = self.tiles.window if has_tiles else trained
        step = self.tiles.step if has_tiles else max(1, 3 * min(trained) // 4)
        return Slide((height, width), window, step, self.target)
