"""Ultralytics on the clock. `rivals.py` runs this in its own environment: `python THIS FOLDER MINUTES SIDE [TILE]`.

It trains the smallest semantic model, with an update for each batch. It works offline, which also turns its telemetry
off, so it has pretrained weights only if `yolo26n-sem.pt` is in its environment's folder. The model's output has an
eighth of its input's size, so for thin objects the images are cut into tiles, which it enlarges to SIDE.
"""

import itertools
import os
import sys
from pathlib import Path

import cv2

WEIGHTS = Path(sys.prefix, "yolo26n-sem.pt")
BATCH = 16


def cut_into_tiles(file: Path, tile: int) -> None:
    pixels = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    for top, left in itertools.product(*(range(0, length - tile + 1, tile) for length in pixels.shape[:2])):
        cv2.imwrite(str(file.with_stem(f"{file.stem}-{top}-{left}")), pixels[top : top + tile, left : left + tile])
    file.unlink()


def main(folder: Path, minutes: float, side: int, tile: int = 0) -> None:
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder), OMP_NUM_THREADS=str(os.cpu_count()))
    import torch
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    for file in sorted(folder.glob("*/train/*.png")) if tile else ():
        cut_into_tiles(file, tile)
    # It validates after every epoch under a time limit. One image keeps that short, and the last weights are used.
    first = min((folder / "images/train").iterdir())
    (folder / "one.txt").write_text(f"{first}\n")
    (folder / "set.yaml").write_text("train: images/train\nval: one.txt\nmasks_dir: masks\nnames: [object]\n")
    model = YOLO(WEIGHTS if WEIGHTS.exists() else WEIGHTS.with_suffix(".yaml").name)
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(os.cpu_count()))
    model.train(
        **{"data": folder / "set.yaml", "time": minutes / 60, "imgsz": side, "batch": BATCH, "nbs": BATCH},
        **{"cache": "ram", "device": "cpu", "plots": False, "flipud": 0.5, "project": folder / "runs"},
        warmup_epochs=0.5 if tile else 3,  # Only about two epochs of tiles fit.
    )
    trained = YOLO(model.trainer.last)
    for file in (folder / "images/test").iterdir():
        image = cv2.imread(str(file))
        size = 32 * round(max(image.shape) * side / tile / 32) if tile else side
        (result,) = trained.predict(image, imgsz=size, verbose=False)
        cv2.imwrite(str(folder / "predicted" / file.name), result.semantic_mask.data.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), *map(int, sys.argv[3:]))
