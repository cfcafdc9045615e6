"""What `Segmenter.predict` returns: ordinary arrays and lists, which also draw themselves over their images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import Colour, fitted, overlay
from cloudseg.system.notebook import Shown, colour_key, data_uri, figures, paragraphs
from cloudseg.system.sampling import spread

_MOST_SHOWN = 12
_SIDE = 560


@dataclass(frozen=True)
class Overlays:
    """Draws masks over the images that they are of. An image is read again only when it is shown."""

    classes: Sequence[str]
    colours: Sequence[Colour]
    images: Sequence[Any]
    picture: Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """From an image and its masks: (H, W, channels) pixels, and masks of two axes."""

    def html(self, masks: Sequence[np.ndarray] | np.ndarray) -> str:
        def figure(position: int) -> tuple[str, str]:
            image = self.images[position]
            pixels, flat = self.picture(image, np.asarray(masks[position]))
            drawn = overlay(pixels, flat, flat, fitted(flat.shape[1:], _SIDE), self.colours)
            name = str(getattr(image, "name", image if isinstance(image, str) else position))
            return data_uri(encode_image(drawn, "jpeg", 85), "jpeg"), name

        shown = spread(range(len(masks)), _MOST_SHOWN)
        note = [f"These are {len(shown)} of {len(masks):,}."] if len(shown) < len(masks) else []
        pictures = figures(map(figure, shown), _SIDE if len(shown) == 1 else _SIDE // 2)
        return colour_key(self.classes, self.colours) + pictures + paragraphs(note)


class Masks(np.ndarray, Shown):
    """One image's masks, or a stack of several images'. What is computed from them is a plain array."""

    overlays: Overlays | None = None
    is_a_stack = False

    @staticmethod
    def of(masks: np.ndarray, overlays: Overlays, is_a_stack: bool = False) -> "Masks":
        found = masks.view(Masks)
        found.overlays, found.is_a_stack = overlays, is_a_stack
        return found

    def _repr_html_(self) -> str | None:
        return self.overlays.html(self if self.is_a_stack else [self]) if self.overlays else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class MaskList(list[Masks], Shown):
    """The masks of several images."""

    def _repr_html_(self) -> str | None:
        drawn = [(each, each.overlays) for each in self if isinstance(each, Masks) and each.overlays]
        if not self or len(drawn) < len(self):
            return None
        first = drawn[0][1]
        return Overlays(first.classes, first.colours, [each.images[0] for _, each in drawn], first.picture).html(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)
