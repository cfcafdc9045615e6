"""The Segmenter: all that training learned, in one object that turns images into masks.

Validation, `submit` and `predict` all go through it. It reads nothing but the images that it is given.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cloudseg.blending.blend import Blend
from cloudseg.data.formats.overlays import Colour, fitted
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import BadImage
from cloudseg.data.inspection.profile import Oddities, Oddity
from cloudseg.data.stores.store import Store
from cloudseg.geometry.numbered import in_one_image
from cloudseg.geometry.resampling import check_by_window
from cloudseg.geometry.resize import METHODS, Size, parse_tier
from cloudseg.inference.bands import Bands, SlidMember, blended
from cloudseg.inference.decoder import Decoder, Image
from cloudseg.inference.intake import Intake
from cloudseg.inference.masks import MaskList, Masks, Overlays
from cloudseg.inference.predictor import Input, Predictor
from cloudseg.inference.scale import Way
from cloudseg.inference.sliding import SlidingPredictor
from cloudseg.inference.trial import best_ways
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.threads import bounded_map, branches, few_cores, parallel_map

T = TypeVar("T")
Images = Image | Iterable[Image]
_FEW_BANDS = 16
_SHOWN_SIDE = 1200


def _is_numbers(images: Any) -> bool:
    """Whether it is an array of pixels, of NumPy or of torch."""
    return hasattr(images, "__array__") and not hasattr(images, "iloc") and np.asarray(images).dtype.kind not in "OUS"


def _picture_of(reading: Reading, image: Any, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    decoder = Decoder(image, reading)
    size = decoder.size(reading)
    return decoder.scene(reading).overview(min(size, fitted(size, _SHOWN_SIDE))), masks


class _Read(NamedTuple):
    position: int
    size: Size
    inputs: list[list[Input]]
    """The image or its tiles, as each member of the blend reads it."""
    no_data: np.ndarray | None
    oddities: list[Oddity]


@dataclass(frozen=True, repr=False)
class Segmenter:
    """A trained model, from `cloudseg.load`. `classes`, `predict`, `probabilities` and `objects` are public."""

    classes: list[str]
    predictors: Sequence[Predictor]
    """A predictor for each member of the blend, with its weights, normalisation, flips and tiles."""
    blend: Blend
    """Each member's geometry and weight, and the size that masks are scored at."""
    rule: Rule
    intakes: Sequence[Intake] = ()
    """How each member reads a file or an array."""
    oddities: Oddities = field(default_factory=Oddities, compare=False)
    colours: Sequence[Colour] = ()
    paths: Sequence[Path] = ()
    """The runs or packs that it was loaded from."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that it was loaded with."""

    def __repr__(self) -> str:
        return f"<Segmenter of {self.classes}, at {', '.join(str(intake.tier) for intake in self.intakes)}>"

    def predict(self, images: Images, size: Size | str | None = None) -> Any:
        """An image's masks under the decision rule: uint8 0/1 (classes, H, W). They draw themselves in a notebook.

        Args:
            images: a path, a Pillow image or an RGB array (H, W, channels). A list or a column of those gives a list,
                and an array (N, H, W, channels) gives (N, classes, H, W).
            size: the masks' (height, width), or "HxW". By default it is each image's own.
        """
        listed = self._listed(images)
        found = self._each([images] if listed is None else listed, size, lambda each: self.rule.masks(each).view("u1"))
        overlays = partial(Overlays, self.classes, self.colours, picture=self._picturing())
        if listed is None:
            return Masks.of(found[0], overlays([images]))
        if _is_numbers(images):
            return Masks.of(np.stack(found), overlays(listed), is_a_stack=True)
        return MaskList(Masks.of(each, overlays([image])) for image, each in zip(listed, found))

    def probabilities(self, images: Images, size: Size | str | None = None) -> Any:
        """An image's probabilities from before the decision rule: float32 (classes, H, W). A list gives a list.

        Args:
            images, size: as for `predict`.
        """
        return self._for_each(images, size, lambda evidence: evidence.maps[: len(self.classes)] / np.float32(255))

    def objects(self, images: Images, size: Size | str | None = None) -> Any:
        """An image's objects: int32 (H, W), numbered from 1 with 0 for the background. A list gives a list.

        A model of `task=objects` or `instances` tells objects that touch apart. For others, an object is a connected
        part. Where two overlap, the surer one has the pixel.

        Args:
            images, size: as for `predict`.
        """
        return self._for_each(images, size, lambda evidence: in_one_image(self.rule.objects(evidence)))

    def _for_each(self, images: Any, size: Size | str | None, finish: Callable[[Evidence], np.ndarray]) -> Any:
        if (listed := self._listed(images)) is None:
            return self._each([images], size, finish)[0]
        found = self._each(listed, size, finish)
        return np.stack(found) if _is_numbers(images) else found

    def _listed(self, images: Any) -> list[Any] | None:
        """It is None for a single image."""
        if isinstance(images, Mapping) or hasattr(images, "columns"):
            raise CloudsegError(f"Give images, and not a {type(images).__name__}: a list, or one column of a table.")
        if _is_numbers(images):
            return list(images) if len(images.shape) > 2 and len(images) and self._is_a_stack(images.shape) else None
        return list(images) if isinstance(images, Iterable) and not isinstance(images, str | bytes) else None

    def _is_a_stack(self, shape: tuple[int, ...]) -> bool:
        """Three axes are grey images only if neither end can be the channels of one image."""
        takes = self.intakes[0].reading.takes
        return len(shape) == 4 or (
            len(shape) == 3 and not (takes(shape[0]) or takes(shape[2]) or shape[2] <= _FEW_BANDS)
        )

    def _each(self, images: list[Any], size: Size | str | None, finish: Callable[[Evidence], T]) -> list[T]:
        results = dict(self.stream(images, parse_tier(size, "size"), lambda at, evidence: (at, finish(evidence))))
        return [results[at] for at in range(len(images))]

    def _picturing(self) -> Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """What gives an image's pixels to draw on. It must not hold on to the networks."""
        return partial(_picture_of, self.intakes[0].reading)

    def stream(
        self,
        images: Sequence[Any],
        size: Size | None,
        finish: Callable[[int, Evidence], T],
        skip: Callable[[int, CloudsegError], None] | None = None,
        finish_bands: Callable[[int, Bands], T] | None = None,
    ) -> Iterator[T]:
        """`finish(position, evidence)` for each image, with the evidence at `size` or at the image's own.

        If there is a `skip`, it is told of each image that cannot be read, and the rest go on. Images come in order,
        but those of an unusual size come last. If they are predicted in bands, they go to `finish_bands`, or else whole
        to `finish`.
        """
        later = dict[int, list[Way]]()
        yield from self._whole_images(images, dict.fromkeys(range(len(images))), size, finish, skip, later)
        if not later:
            return
        decoders = {position: Decoder(images[position], self.intakes[0].reading) for position in sorted(later)}
        ways = self._decided(decoders, later)
        large = [at for at, image in decoders.items() if any(each.in_bands(image, ways[at]) for each in self.intakes)]
        yield from self._whole_images(
            images, {at: way for at, way in ways.items() if at not in large}, size, finish, skip, {}
        )
        for position in large:
            try:
                bands = self.bands(images[position], size, ways[position])
                result = finish_bands(position, bands) if finish_bands else finish(position, bands.whole())
            except BadImage as error:
                if not skip:
                    raise
                skip(position, error)
            else:
                yield result

    def _decided(self, images: dict[int, Decoder], ways: dict[int, list[Way]]) -> dict[int, Way]:
        """One way for each image. Where there are two, the first member of the blend tries both."""
        predictor = self.predictors[0]
        assert isinstance(predictor, SlidingPredictor)
        tried = best_ways({at: image for at, image in images.items() if len(ways[at]) > 1}, predictor, self.intakes[0])
        return {at: tried.get(at, ways[at][0]) for at in images}

    def bands(self, image: Any, size: Size | None = None, way: Way | None = None) -> Bands:
        """One image's evidence from the top down. Nothing is predicted until the bands are gone through."""
        decoder = Decoder(image, self.intakes[0].reading)
        way = way or self._decided({0: decoder}, {0: self.intakes[0].ways(decoder)})[0]
        members = []
        for predictor, intake, member in zip(self.predictors, self.intakes, self.blend.members):
            assert isinstance(predictor, SlidingPredictor) and intake.scale
            check_by_window(intake.tier.method)
            found = result_or_error(partial(intake.slide, decoder, way))
            if isinstance(found, CloudsegError):
                raise BadImage(*found.args, file=decoder.path)
            scene, slide, oddities = found
            self.oddities.tell(decoder, oddities, decoder.path)
            if intake.scale.asked is None and not intake.scale.is_plain(way):
                self.oddities.tell_of_scale(decoder, scene.size, way.value)
            members.append(SlidMember(predictor, scene, slide, member.method, member.mask_weight))
        name = decoder.path.name if decoder.path else "an image"
        return blended(name, [each for each in members if each.weight], size or members[0].scene.size)

    def _whole_images(
        self,
        images: Sequence[Any],
        chosen: Mapping[int, Way | None],
        size: Size | None,
        finish: Callable[[int, Evidence], T],
        skip: Callable[[int, CloudsegError], None] | None,
        later: dict[int, list[Way]],
    ) -> Iterator[T]:
        """Threads decode ahead of the networks, and finish behind them.

        `chosen` has the positions to predict, with the way of any that has been judged. An image that has to be tried,
        or is for bands, is only put in `later`.
        """
        readers = [intake.reader(images) for intake in self.intakes]

        def read(position: int) -> _Read | list[Way]:
            image = Decoder(images[position], self.intakes[0].reading)
            if not chosen[position] and all(each.scale for each in self.intakes):
                ways = self.intakes[0].ways(image)
                if len(ways) > 1 or any(each.in_bands(image, ways[0]) for each in self.intakes):
                    return ways
            taken = [reader(position, image) for reader in readers]
            inputs = [predictor.inputs(each.record) for predictor, each in zip(self.predictors, taken)]
            oddities = [oddity for each in taken for oddity in each.oddities]
            self.oddities.refuse(image, oddities, image.path)
            return _Read(position, image.size(self.intakes[0].reading), inputs, taken[0].no_data, oddities)

        def attempt(position: int) -> _Read | CloudsegError | list[Way]:
            return result_or_error(lambda: read(position))

        def readable() -> Iterator[_Read]:
            ahead = min(each.lookahead(intake.tier.size) for each, intake in zip(self.predictors, self.intakes))
            for position, result in zip(chosen, parallel_map(attempt, chosen, ahead=ahead + 2)):
                if isinstance(result, _Read):
                    self.oddities.tell(Decoder(images[position]), result.oddities)
                    yield result
                elif isinstance(result, list):
                    later[position] = result
                elif skip:
                    skip(position, result)
                else:
                    raise result

        def finished(item: tuple[Any, ...]) -> T:
            image, *predictions = item
            evidence = self.blend.evidence(predictions, image.size, size or image.size)
            if image.no_data is not None:
                measured = METHODS["nearest"].shrink(~image.no_data, size or image.size) * np.uint8(255)
                evidence = evidence._replace(maps=evidence.maps & measured).within(measured)
            return finish(image.position, evidence)

        own, *for_members = branches(readable(), len(self.predictors) + 1)
        predictions = [
            predictor.stream(map(itemgetter(number), map(attrgetter("inputs"), branch)))
            for number, (predictor, branch) in enumerate(zip(self.predictors, for_members))
        ]
        return parallel_map(finished, zip(own, *predictions), few_cores())

    def predictions(self, stores: Sequence[Store]) -> Iterator[tuple[Prediction, ...]]:
        """Every member's prediction for each item. Each has a store of the same images at its own tier.

        The members go in step, so memory does not grow.
        """
        return zip(*(predictor.predict(store) for predictor, store in zip(self.predictors, stores, strict=True)))

    def evidence(self, stores: Sequence[Store]) -> Iterator[Evidence]:
        """For each item, the blended probabilities and presence scores, at the scoring size."""
        sizes = [entry.size for entry in stores[0].catalog.entries]
        items = zip(self.predictions(stores), sizes)
        return bounded_map(lambda item: self.blend.evidence(*item), items, stores[0].catalog.most_pixels, few_cores())

    def on_device(self, store: Store) -> Iterator[Any]:
        """Batches of a lone member's maps for a store's items, left on its device for a caller to score there."""
        (predictor,) = self.predictors
        return predictor.on_device(store)
