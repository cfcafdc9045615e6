"""The usual ways of feeding a network: DataLoader and albumentations, on all cores."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import BATCH, DEVICE
from cloudseg.geometry.resize import Size
from cloudseg.loading.loader import IMAGENET_MEAN, IMAGENET_STD
from cloudseg.system.threads import cores

Sample = tuple[np.ndarray, np.ndarray]


def decode(runs: str, size: Size, dtype: type) -> np.ndarray:
    """The usual decoder: a slice for each run, at full size."""
    flat = np.zeros(size[0] * size[1], dtype)
    numbers = np.array(runs.split(), int)
    for start, length in zip(numbers[::2] - 1, numbers[1::2]):
        flat[start : start + length] = 1
    return flat.reshape(size, order="F")


def policy() -> list[Any]:
    """The same work as cloudseg's default."""
    warp = A.Affine(scale=(0.9, 1.1), keep_ratio=True, translate_percent=(-0.1, 0.1), rotate=(-20, 20), p=1)
    return [A.HorizontalFlip(), A.VerticalFlip(), warp]


class Files:
    """A folder in the competition's layout."""

    def __init__(self, root: Path) -> None:
        table = pd.read_csv(root / "train.csv", dtype=str).fillna("")
        by_image = table.groupby(table.Image_Label.str.rpartition("_")[0]).EncodedPixels.agg(list)
        self.root = root
        self.names = list(by_image.index)
        self.runs = list(by_image)

    def __len__(self) -> int:
        return len(self.names)

    def image(self, index: int) -> np.ndarray:
        return cv2.imread(str(self.root / "train_images" / self.names[index]), cv2.IMREAD_COLOR_RGB)

    def full(self, index: int, dtype: type = np.uint8) -> Sample:
        image = self.image(index)
        return image, np.stack([decode(runs, image.shape[:2], dtype) for runs in self.runs[index]], axis=2)

    def shrunk(self, index: int, size: Size, interpolation: int = cv2.INTER_LINEAR) -> Sample:
        """Each mask is shrunk as soon as it is decoded, along its own memory order, which is the quick way."""
        image = self.image(index)
        planes = [decode(runs, image.shape[:2], np.uint8).T for runs in self.runs[index]]
        masks = [cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT).T for plane in planes]
        return cv2.resize(image, size[::-1], interpolation=interpolation), np.stack(masks, axis=2)

    def strided(self, index: int, size: Size) -> Sample:
        """`image[::k, ::k]` for the largest whole k, then the small resize that the tier still needs."""
        image = self.image(index)
        step = image.shape[0] // size[0]
        masks = np.stack([decode(runs, image.shape[:2], np.uint8)[::step, ::step] for runs in self.runs[index]], axis=2)
        small = cv2.resize(np.ascontiguousarray(image[::step, ::step]), size[::-1])
        return small, cv2.resize(masks, size[::-1], interpolation=cv2.INTER_NEAREST)

    def write_resized(self, index: int, size: Size, folder: Path) -> None:
        image, masks = self.shrunk(index, size, cv2.INTER_AREA)
        cv2.imwrite(str(folder / f"{index}.jpg"), image[..., ::-1])
        cv2.imwrite(str(folder / f"{index}.png"), masks)


def read_resized(folder: Path, index: int) -> Sample:
    image = cv2.imread(str(folder / f"{index}.jpg"), cv2.IMREAD_COLOR_RGB)
    return image, cv2.imread(str(folder / f"{index}.png"), cv2.IMREAD_UNCHANGED)


class Augmented(Dataset):
    def __init__(self, count: int, read: Callable[[int], Sample], steps: list[Any]) -> None:
        self.count = count
        self.read = read
        self.transform = A.Compose(steps)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        image, masks = self.read(index)
        result = self.transform(image=image, mask=masks)
        return torch.from_numpy(result["image"]).permute(2, 0, 1), torch.from_numpy(result["mask"]).permute(
            2, 0, 1
        ).float()


def data_loader(count: int, read: Callable[[int], Sample], steps: list[Any], channels: int = 3) -> DataLoader:
    normalise = A.Normalize(IMAGENET_MEAN * (channels // 3), IMAGENET_STD * (channels // 3))
    cv2.setNumThreads(0)  # Workers inherit this. With OpenCV's threads on, they are slower.
    return DataLoader(
        Augmented(count, read, [*steps, normalise]),
        BATCH,
        shuffle=True,
        num_workers=cores(),
        persistent_workers=True,
        pin_memory=DEVICE == "cuda",
        multiprocessing_context="fork",
    )
