"""Bands: the evidence for an image that is predicted from the top down, and is never whole in memory."""

import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import zstandard

from cloudseg.blending.blend import rounded_mean
from cloudseg.data.images.base import BadImage
from cloudseg.data.images.scene import Scene
from cloudseg.geometry.bands import BAND_PIXELS, Rows, cut_out
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resampling import WayBack
from cloudseg.geometry.resize import MAX_PIXELS, DownsampleMethod, Size, centres, show_size
from cloudseg.geometry.tiles import bands_of
from cloudseg.geometry.zoom import NO_ZOOM, Zoom, mean_zoom, zoom_of
from cloudseg.inference.sliding import Slide, SlidingPredictor
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.errors import CloudsegError
from cloudseg.system.progress import pixel_progress


@dataclass
class Bands:
    """It can be gone through once."""

    name: str
    size: Size
    parts: Iterable[Evidence]
    zoom: Zoom = NO_ZOOM
    small_size: Size | None = None
    """If this is set first, `small` has the maps at that size once the bands have passed."""
    _small: list[np.ndarray] = field(default_factory=list)

    @staticmethod
    def of(name: str, evidence: Evidence) -> "Bands":
        """An image that was predicted whole, as one band."""
        return Bands(name, evidence.maps.shape[1:], [evidence], evidence.zoom)

    def __iter__(self) -> Iterator[tuple[int, Evidence]]:
        """Each band with its first row."""
        top = 0
        for evidence in self.parts:
            if self.small_size:
                rows, columns = map(centres, self.size, self.small_size)
                own = rows[(rows >= top) & (rows < top + evidence.maps.shape[1])] - top
                self._small.append(evidence.allowed_maps[:, own][:, :, columns])
            yield top, evidence
            top += evidence.maps.shape[1]

    @property
    def small(self) -> Evidence:
        maps = np.concatenate(self._small, axis=1)
        return scene_evidence(maps, None, zoom_of(self.size, maps.shape, self.zoom))

    def planes(self) -> Iterator[np.ndarray]:
        """Each band as (rows, planes, W): its maps, and then where a mask may be."""
        for _, each in self:
            allowed = np.full(each.maps.shape[1:], 255, np.uint8) if each.allowed is None else each.allowed
            yield np.concatenate([each.maps, allowed[None]]).swapaxes(0, 1)

    def from_planes(self, planes: np.ndarray) -> Evidence:
        """The inverse of `planes`, for (planes, rows, columns)."""
        allowed = None if planes[-1].all() else np.ascontiguousarray(planes[-1])
        return scene_evidence(np.ascontiguousarray(planes[:-1]), allowed, self.zoom)

    def boxes(self, boxes: Sequence[Box]) -> Iterator[Evidence]:
        """The evidence for each of some boxes, which go down the image."""
        return map(self.from_planes, cut_out(self.planes(), boxes))

    @contextmanager
    def again(self) -> Iterator["Bands"]:
        """Bands that repeat these once these have been gone through. In between they lie in a temporary file."""
        parts, count = self.parts, 0
        with tempfile.TemporaryFile() as file:

            def kept() -> Iterator[Evidence]:
                nonlocal count
                for evidence in parts:
                    pickle.dump(zstandard.compress(pickle.dumps(evidence), 1), file)
                    count += 1
                    yield evidence

            def repeated() -> Iterator[Evidence]:
                file.seek(0)
                yield from (pickle.loads(zstandard.decompress(pickle.load(file))) for _ in range(count))

            self.parts = kept()
            yield Bands(self.name, self.size, repeated(), self.zoom)

    def whole(self) -> Evidence:
        if math.prod(self.size) > MAX_PIXELS:
            raise CloudsegError(
                f"The masks of {self.name} are {show_size(self.size)}, which is over the limit of {MAX_PIXELS:,} "
                "pixels for an array. Write them with `cloudseg predict --format geotiff`, or ask for a smaller size."
            )
        (evidence,) = self.boxes([Box(0, 0, *self.size)])
        return evidence


def scene_evidence(maps: np.ndarray, allowed: np.ndarray | None, zoom: Zoom) -> Evidence:
    return Evidence(maps, np.ones(len(maps)), allowed, in_bands=True, zoom=zoom)


@dataclass(frozen=True)
class SlidMember:
    """One model of a blend, set up for one image."""

    predictor: SlidingPredictor
    scene: Scene
    slide: Slide
    method: DownsampleMethod
    weight: int

    def maps(self, size: Size, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        """Its probabilities for each of some bands of the image at `size`."""
        rows = Rows(self.predictor.slide(self._pixels(), self.slide))
        back = WayBack(self.method, self.scene.size, self.slide.size, size)
        for box in boxes:
            needed = back.needs(box)
            yield back.restore(rows.between(needed.top, needed.bottom)[..., needed.window[1]].swapaxes(0, 1), box)

    def _pixels(self) -> Iterator[np.ndarray]:
        try:
            yield from self.scene.bands(self.slide.size, self.method)
        except CloudsegError as error:
            raise _blamed(error, self.scene) from None


def _blamed(error: CloudsegError, scene: Scene) -> BadImage:
    return BadImage(*error.args, file=None if isinstance(scene.image, np.ndarray) else scene.image)


def blended(name: str, members: Sequence[SlidMember], size: Size) -> Bands:
    """The members' weighted mean at `size`. Pixels without data get no mask."""
    scene = members[0].scene
    boxes = [Box.of((rows, slice(None)), size) for rows in bands_of(size, BAND_PIXELS)]
    zoom = mean_zoom([zoom_of(each.slide.size, size) for each in members], [each.weight for each in members])

    def parts() -> Iterator[Evidence]:
        with pixel_progress(math.prod(size), f"Predicting {name}") as advance:
            for box, *maps in zip(boxes, *(member.maps(size, boxes) for member in members)):
                mean = rounded_mean([(member.weight, each) for member, each in zip(members, maps)])
                measured = _measured(scene, size, box)
                advance(mean[0].size)
                yield scene_evidence(mean if measured is None else mean & measured, measured, zoom)

    return Bands(name, size, parts(), zoom)


def _measured(scene: Scene, size: Size, band: Box) -> np.ndarray | None:
    """255 where a band of the scene at `size` has data. It is None if all of it has."""
    if not scene.may_have_gaps:
        return None
    rows, columns = map(centres, scene.size, size)
    own, found = rows[band.window[0]], []
    step = max(1, BAND_PIXELS * size[0] // math.prod(scene.size))
    for part in np.split(own, range(step, len(own), step)):
        try:
            gaps = scene.no_data(np.s_[part[0] : part[-1] + 1, :])
        except CloudsegError as error:
            raise _blamed(error, scene) from None
        if gaps is not None and size != scene.size:
            gaps = gaps[part - part[0]][:, columns]
        found.append(np.zeros((len(part), size[1]), bool) if gaps is None else gaps)
    return ~np.concatenate(found) * np.uint8(255) if any(each.any() for each in found) else None
