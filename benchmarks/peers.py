"""NVIDIA DALI and FFCV, each from its best input: data that was resized beforehand. Both are optional."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.timing import BATCH, DEVICE
from cloudseg import Store
from cloudseg.loading.loader import IMAGENET_MEAN, IMAGENET_STD
from cloudseg.system.threads import cores

Feeds = dict[str, Callable[[], Iterable[Any]]]
MEAN = 255 * np.array(IMAGENET_MEAN)
STD = 255 * np.array(IMAGENET_STD)


def installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def dali(store: Store, folder: Path) -> Feeds:
    """The same work as cloudseg, from raw .npy files (no decoding), with the flips folded into one warp."""
    from nvidia.dali import fn, pipeline_def, types

    folder.mkdir(exist_ok=True)
    for index, (image, masks) in enumerate(store):
        np.save(folder / f"image{index}.npy", image)
        np.save(folder / f"masks{index}.npy", np.ascontiguousarray(masks.transpose(1, 2, 0)))
    height, width = store.size
    on_gpu = DEVICE == "cuda"

    @pipeline_def(batch_size=BATCH, num_threads=cores(), device_id=0 if on_gpu else None)
    def pipeline() -> Any:
        image, masks = (
            fn.readers.numpy(
                file_root=str(folder), file_filter=f"{name}*", random_shuffle=True, seed=1, initial_fill=64
            )
            for name in ("image", "masks")
        )
        image, masks = (fn.reshape(each.gpu() if on_gpu else each, layout="HWC") for each in (image, masks))
        centre = [width / 2, height / 2]
        mirror = fn.random.uniform(values=[-1.0, 1.0], shape=[2]) * fn.random.uniform(range=(0.9, 1.1))
        matrix = fn.transforms.combine(
            fn.transforms.scale(scale=mirror, center=centre),
            fn.transforms.rotation(angle=fn.random.uniform(range=(-20, 20)), center=centre),
            fn.transforms.translation(
                offset=fn.random.uniform(range=(-0.1, 0.1), shape=[2]) * np.float32([width, height])
            ),
        )
        image = fn.warp_affine(image, matrix, fill_value=0)
        masks = fn.warp_affine(masks, matrix, fill_value=0, interp_type=types.INTERP_NN)
        return fn.crop_mirror_normalize(image, mean=MEAN.tolist(), std=STD.tolist()), fn.crop_mirror_normalize(masks)

    def batches() -> Iterator[Any]:
        running = pipeline()
        running.build()
        while True:
            yield [torch.from_dlpack(each.as_tensor()) for each in running.run()]

    return {"DALI": batches}


def ffcv(store: Store, path: Path) -> Feeds:
    """Raw records. FFCV has no warp, and its transforms do not move masks with images, so it does less work:
    it flips and shifts the image alone, and normalises it. Its masks stay uint8.
    """
    from ffcv import transforms
    from ffcv.fields import NDArrayField, RGBImageField
    from ffcv.fields.decoders import NDArrayDecoder, SimpleRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.writer import DatasetWriter

    fields = {"image": RGBImageField("raw"), "masks": NDArrayField(np.dtype("uint8"), store[0][1].shape)}
    DatasetWriter(str(path), fields, num_workers=1).from_indexed_dataset(store)

    def loader(*steps: Any, after: tuple[Any, ...] = ()) -> Any:
        image = [SimpleRGBImageDecoder(), *steps, transforms.ToTensor(), *after]
        pipelines = {"image": image, "masks": [NDArrayDecoder(), transforms.ToTensor()]}
        return Loader(str(path), BATCH, cores(), order=OrderOption.RANDOM, pipelines=pipelines)

    normalise = transforms.NormalizeImage(MEAN, STD, np.float32)
    moves = transforms.RandomHorizontalFlip(), transforms.RandomTranslate(store.size[0] // 10)
    if DEVICE == "cuda":
        augmented = loader(
            *moves, after=(transforms.ToDevice(torch.device("cuda:0")), transforms.ToTorchImage(), normalise)
        )
    else:
        augmented = loader(*moves, normalise)
    raw = loader()
    return {"FFCV, less work": lambda: augmented, "FFCV, uint8": lambda: raw}
