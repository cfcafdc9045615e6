"""Models, losses, metrics and methods as a user would write them."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn

import cloudseg


class Tiny(nn.Module):
    def __init__(self, in_channels, classes, norm=True, dropout=0.1, head=False):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(in_channels, 8, 3, stride=2, padding=1, bias=not norm),
            nn.BatchNorm2d(8) if norm else nn.Identity(),
            nn.Tanh(),
        )
        self.decoder = nn.Sequential(nn.Dropout(dropout), nn.Conv2d(8, classes, 3, padding=1))
        self.idle = nn.Linear(8, classes)  # Unused without `head`, which DDP must put up with.
        self.head = head

    def forward(self, images):
        features = self.encoder(images)
        logits = self.decoder(features)
        return (logits, self.idle(features.mean((2, 3)))) if self.head else logits


class Blind(Tiny):
    def forward(self, images):
        return super().forward(images) * 0 - 20


class Faulty(Tiny):
    """Misbehaves as FAULT says, after some training steps: on rank 1 if there are ranks."""

    calls = 0

    def forward(self, images):
        self.calls += self.training
        fault = os.environ.get("FAULT")
        if fault == "slow" and self.training:
            time.sleep(0.03)
        if self.calls > 4 and (not torch.distributed.is_initialized() or torch.distributed.get_rank() == 1):
            if fault == "raise":
                raise ValueError("the original trouble")
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "memory":
                raise torch.cuda.OutOfMemoryError("CUDA out of memory")
            if fault == "nan":
                return super().forward(images) * float("nan")
        return super().forward(images)


class Identity(nn.Module):
    """Calls a pixel foreground where its red channel is bright."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(100.0))

    def forward(self, images):
        return images[:, :1] * self.gain


class ConstantLoss(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, logits, masks):
        return logits.view(-1).sum() * 0 + self.value


class PooledIoU(cloudseg.Metric):
    """Each class's overlap out of its union, both summed over all images."""

    name = "IoU"

    def count(self, overlap, predicted, true):
        return overlap, predicted + true - overlap


class WrongShape(cloudseg.DownsampleMethod):
    def shrink(self, image, target):
        return super().shrink(image, target[::-1])


class Noisy(Tiny):
    def forward(self, images):
        print(*map(chr, range(32)), '{"finished": false}', sep="")
        return super().forward(images)


class Pointwise(nn.Module):
    """Its encoder commutes with flips, so flipping its stored maps equals flipping the image."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.encoder = nn.Sequential(nn.AvgPool2d(4), nn.Conv2d(in_channels, 6, 1), nn.BatchNorm2d(6), nn.Tanh())
        self.decoder = nn.Conv2d(6, classes, 3, padding=1)

    def forward(self, images):
        return self.decoder(self.encoder(images))


class Shortcut(Tiny):
    def forward(self, images):
        return super().forward(images) + images[:, :1, ::2, ::2]


class Crashes(cloudseg.DownsampleMethod):
    def shrink(self, image, target):
        return 1 / 0


class BareIoU(cloudseg.Metric):
    def count(self, overlap, predicted, true):
        return overlap / (predicted + true - overlap), 1


class Overflowing(Tiny):
    def forward(self, images):
        self.encoder[1].running_var.data[0] = float("inf")
        return super().forward(images)


class NeedsFp32(Tiny):
    """Overflows under mixed precision."""

    def forward(self, images):
        return super().forward(images) * (float("nan") if torch.is_autocast_enabled("cpu") else 1)


class Masked(Tiny):
    def __init__(self, in_channels, classes):
        super().__init__(in_channels, classes)
        self.register_buffer("mask", torch.tensor([0, -float("inf")]))


class Volumetric(nn.Module):
    def __init__(self, in_channels, classes):
        super().__init__()
        self.across_channels = nn.Conv3d(1, classes, (in_channels, 3, 3), padding=(0, 1, 1))

    def forward(self, images):
        return self.across_channels(images[:, None])[:, :, 0]


def halves(progress, at=0.5):
    return 1 if progress < at else 0.5


class Matched(cloudseg.Metric):
    """The share of true objects that are found, less a tenth for each false one."""

    by_objects = True

    def count(self, overlap, predicted, true):
        return overlap - 0.1 * (predicted - overlap), true


class Levels(nn.Module):
    """Needs no training: the middle channel's level says the class, so predictions have a known right value."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.idle = nn.Parameter(torch.zeros(()))
        self.classes = classes

    def forward(self, images):
        middle = images[:, images.shape[1] // 2]
        grey, bright = 10 * (0.9 - (middle - 0.3).abs()), 10 * (middle - 1.3)
        planes = {1: [10 * (middle + 0.6)], 2: [grey, bright], 3: [torch.zeros_like(grey), grey, bright]}
        return torch.stack(planes[self.classes], 1) + 0 * self.idle


class Cored(Levels):
    """The same for `task=instances` with one class: objects are grey, and their cores are bright."""

    def forward(self, images):
        middle = images[:, images.shape[1] // 2]
        return torch.stack([10 * (middle + 0.6), 10 * (middle - 1.3)], 1) + 0 * self.idle


class Nested(Levels):
    """The same for two classes, of which the first has the second in it."""

    def forward(self, images):
        grey, bright = super().forward(images).unbind(1)
        return torch.stack([torch.maximum(grey, bright), bright], 1)


class Near(nn.Module):
    """Finds red from the 7x7 pixels around each one, so a tile's border shows. Later outputs want stronger red."""

    seen: ClassVar[list[torch.Tensor]] = []
    """Each batch that it is given in this process, if `is_watched`."""
    is_watched = False

    def __init__(self, in_channels, classes):
        super().__init__()
        self.idle = nn.Parameter(torch.zeros(()))
        self.classes = classes

    def forward(self, images):
        if self.is_watched:
            self.seen.append(images.detach().clone())
        red = images[:, :1] - images[:, 1:2]
        near = (red + nn.functional.avg_pool2d(red, 7, 1, 3)) / 2
        return torch.cat([4 * (near - 1 - 0.6 * label) for label in range(self.classes)], 1) + 0 * self.idle


class ByColour(nn.Module):
    """A perfect model for `task=objects` with one class, where each bright channel of an image is one object."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.idle = nn.Parameter(torch.zeros(()))

    def forward(self, images):
        own = (images > 0.3).float()
        count = own.sum(1, keepdim=True)
        rows, columns = (torch.arange(length, dtype=images.dtype) for length in images.shape[2:])
        maps = [
            (count > 0).float(),
            (count > 0).float(),
            (count > 1).float(),
            0.9 - 0.1 * own[:, :1] - 0.2 * own[:, 1:2],
        ]
        for down, right in [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]:
            along = (down * rows[:, None] + right * columns) / (down**2 + right**2) ** 0.5
            reach = (along - 1e4 * (1 - own)).amax((2, 3), keepdim=True) + 0.5 - along
            maps.append(
                (1 + ((reach * own).sum(1, keepdim=True) + 8 * (count == 0)) / (count + (count == 0)) / 4).log() / 5.3
            )
        shares = torch.cat(maps, 1).clamp(1e-3, 1 - 1e-3)
        return (shares / (1 - shares)).log() + 0 * self.idle


class NearOrGround(Near):
    """For `task=multiclass`, whose first class is the background."""

    def forward(self, images):
        found = super().forward(images)[:, :1]
        return torch.cat([0 * found, found], 1)


class Small3D(nn.Module):
    """A U-Net of one level, on three axes."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv3d(in_channels, 8, 4, 2, 1, bias=False), nn.BatchNorm3d(8), nn.ReLU())
        self.decoder = nn.ConvTranspose3d(8, 8, 2, 2)
        self.segment = nn.Conv3d(8 + in_channels, classes, (3, 1, 1), padding=(1, 0, 0))

    def forward(self, volumes):
        return self.segment(torch.cat([self.decoder(self.encoder(volumes)).relu(), volumes], 1))


class Bright3D(nn.Module):
    """Needs no training: a voxel is in the mask if it is bright."""

    def __init__(self, in_channels, classes):
        super().__init__()
        self.idle = nn.Parameter(torch.zeros(()))

    def forward(self, volumes):
        assert volumes.ndim == 5
        return 10 * (volumes + 0.6) + 0 * self.idle


class Diary(cloudseg.Callback):
    """Writes each event to events.txt in the working folder."""

    def write(self, *words):
        with Path("events.txt").open("a") as file:
            print(*words, file=file)

    def on_fold_start(self, fold):
        self.write("start", fold.name, type(fold.model).__name__, bool(fold.folder and fold.folder.is_dir()))

    def on_step_end(self, fold, step, loss):
        self.write("step", step, float(loss))

    def on_epoch_end(self, fold, row):
        self.write("epoch", row["epoch"], row["score"])

    def on_fold_end(self, fold):
        self.write("end", fold.name)

    def on_run_end(self, run):
        self.write("run", run.score, run.submission.exists())


class Halting(cloudseg.Callback):
    def on_fold_start(self, fold):
        for group in fold.optimizer.param_groups:
            group["peak_lr"] = 0


class Backwards(nn.Module):
    """A loss that teaches the opposite of the masks."""

    def forward(self, logits, masks):
        return 100 * nn.functional.binary_cross_entropy_with_logits(logits, 1 - masks)
