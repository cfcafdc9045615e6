"""Trying both scales on an image whose size leaves open what it shows, and taking the one that looks right."""

import math
from collections import Counter, defaultdict
from functools import cache

import numpy as np

from cloudseg.data.stores.live import resized
from cloudseg.geometry.resize import side_of
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.intake import Intake
from cloudseg.inference.scale import Way
from cloudseg.inference.sliding import SlidingPredictor
from cloudseg.system.errors import result_or_error
from cloudseg.system.sampling import spread

_WINDOWS = 4
"""At most so many windows along each side are tried, in the middle of the image."""
_BENEFIT_OF_THE_DOUBT = 3.0
"""How much nearer to the held-out predictions the second way has to come."""
_TRIED, _AGREED = 8, 0.75
"""Of more images of about one size, so many are tried. If this share of them go one way, all do."""


def best_ways(images: dict[int, Decoder], predictor: SlidingPredictor, intake: Intake) -> dict[int, Way]:
    """The way for each of some images, by its position."""
    by_size = defaultdict(list)
    for position, image in images.items():
        octave = round(math.log2(side_of(image.size(intake.reading))))
        by_size[octave, tuple(intake.ways(image))].append(position)

    @cache
    def tried(position: int) -> Way:
        image = Decoder(images[position].image, intake.reading)  # So that its pixels are let go afterwards.
        found = result_or_error(lambda: _best_way(image, predictor, intake))
        return found if isinstance(found, Way) else Way.USUAL  # A bad image is reported as it is predicted.

    ways = dict[int, Way]()
    for positions in by_size.values():
        ((way, count),) = Counter(map(tried, spread(positions, _TRIED))).most_common(1)
        is_agreed = len(positions) > _TRIED and count >= _AGREED * _TRIED
        ways |= {position: way if is_agreed else tried(position) for position in positions}
    return ways


def _best_way(image: Decoder, predictor: SlidingPredictor, intake: Intake) -> Way:
    scale, (first, second) = intake.scale, intake.ways(image)
    assert scale
    if not (look := scale.look()):
        return first
    scene = image.scene(intake.reading)

    def distance(way: Way) -> float:
        slide = scale.slide(scene.size, None, way)
        size = np.minimum(slide.size, _WINDOWS * np.array(slide.window))
        lengths = np.maximum(np.rint(size * np.divide(scene.size, slide.size)), 1).astype(int)
        (top, left), (height, width) = ((scene.size - lengths) // 2).tolist(), lengths.tolist()
        slide = slide._replace(size=tuple(size.tolist()))
        pixels = resized(scene.pixels(np.s_[top : top + height, left : left + width]), slide.size, intake.tier)
        maps = np.concatenate(list(predictor.slide([pixels], slide))).transpose(1, 0, 2)
        return look.distance(maps[scale.target.foreground])

    to_beat = distance(first) - _BENEFIT_OF_THE_DOUBT
    return second if to_beat > 0 and distance(second) < to_beat else first
