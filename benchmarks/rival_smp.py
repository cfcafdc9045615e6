"""A U-Net on a pretrained resnet18, as people write it: `python THIS FOLDER MINUTES SIDE`.

Images are resized to SIDE, or with 0 keep their size and are trained on in crops. The rate follows the clock.
"""

import math
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional as F

BATCH, CROP, RATE = 8, 128, 1e-3
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def tensor_of(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy((image[..., ::-1] / np.float32(255) - MEAN) / STD).permute(2, 0, 1)


def main(folder: Path, minutes: float, side: int) -> None:
    began, random = time.perf_counter(), np.random.default_rng(0)

    def read(file: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
        pixels = cv2.imread(str(file), flags)
        return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) if side else pixels

    files = sorted((folder / "images/train").iterdir())
    pairs = [(read(file), read(folder / "masks/train" / file.name, cv2.IMREAD_GRAYSCALE)) for file in files]

    def item() -> tuple[torch.Tensor, torch.Tensor]:
        image, mask = pairs[random.integers(len(pairs))]
        size = side or CROP
        top, left = (random.integers(length - size + 1) for length in mask.shape)
        image, mask = (each[top : top + size, left : left + size] for each in (image, mask))
        flips = [-1] * random.integers(2)
        return tensor_of(image).flip(flips), torch.from_numpy(mask > 0).float()[None].flip(flips)

    model = smp.Unet("tu-resnet18.a1_in1k", encoder_weights="imagenet").to(memory_format=torch.channels_last)
    optimizer, dice = torch.optim.AdamW(model.parameters(), RATE), smp.losses.DiceLoss("binary")
    while (done := (time.perf_counter() - began) / 60 / minutes) < 1:
        optimizer.param_groups[0]["lr"] = RATE * (1 + math.cos(math.pi * done)) / 2
        images, masks = map(torch.stack, zip(*(item() for _ in range(BATCH))))
        logits = model(images.to(memory_format=torch.channels_last)).contiguous()
        optimizer.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, masks) + dice(logits, masks)).backward()
        optimizer.step()

    model.eval()
    for file in (folder / "images/test").iterdir():
        image = tensor_of(read(file))
        height, width = image.shape[1:]
        with torch.no_grad():
            logits = model(F.pad(image, (0, -width % 32, 0, -height % 32))[None])[0, 0, :height, :width]
        cv2.imwrite(str(folder / "predicted" / file.name), (logits > 0).byte().numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
