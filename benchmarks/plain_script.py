"""A two-arm comparison as people write it: shrink-first loading, a threshold search, two means."""

import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.baselines import Files, Sample, data_loader, policy
from benchmarks.timing import DEVICE
from cloudseg.models.decoders.light import Light

SIZE = (64, 96)
SCORED = (350, 525)
FOLDS = 3


def fold_dice(files: Files, interpolation: int, fold: int, epochs: int) -> float:
    def read(rows: np.ndarray, index: int) -> Sample:
        return files.shrunk(rows[index], SIZE, interpolation)

    everything = np.arange(len(files))
    train = everything[everything % FOLDS != fold]
    held_out = everything[everything % FOLDS == fold]
    model = Light("tu-resnet18.a1_in1k", True, 3, 4).to(DEVICE)
    for name, parameter in model.encoder.named_parameters():
        parameter.requires_grad_("layer3" in name or "layer4" in name)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    training = data_loader(len(train), partial(read, train), policy())
    validation = data_loader(len(held_out), partial(read, held_out), [])
    for _ in range(epochs):
        model.train()
        for images, masks in training:
            logits = model(images.to(DEVICE))[0]
            F.binary_cross_entropy_with_logits(
                logits, F.adaptive_avg_pool2d(masks.to(DEVICE), logits.shape[2:])
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval()
        with torch.no_grad():
            results = [(model(images.to(DEVICE))[0].sigmoid().cpu(), masks) for images, masks in validation]
    maps, truth = (F.interpolate(torch.cat(each), SCORED, mode="bilinear") for each in zip(*results))

    def dice(threshold: float) -> float:
        predicted = maps > threshold
        true = truth > 0.5
        total = predicted.sum((2, 3)) + true.sum((2, 3))
        return torch.where(total > 0, 2 * (predicted & true).sum((2, 3)) / total, 1).mean().item()

    return max(map(dice, (0.3, 0.4, 0.5, 0.6, 0.7)))


if __name__ == "__main__":
    data = Files(Path(sys.argv[1]))
    for arm in (cv2.INTER_AREA, cv2.INTER_LINEAR):
        print(arm, np.mean([fold_dice(data, arm, fold, int(sys.argv[2])) for fold in range(FOLDS)]))
