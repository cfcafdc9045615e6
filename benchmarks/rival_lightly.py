"""LightlyTrain's EoMT on DINOv2-small. `rivals.py` runs this in its own environment: `python THIS FOLDER MINUTES SIDE`.

Its telemetry is off, and it finds our weights in its cache, so it goes online for nothing. It has no time limit, so the
steps are those that fit on two cores of a Xeon. Its warm-up is shortened to suit them.
"""

import os
import shutil
import sys
from pathlib import Path

import cv2

BATCH, STEPS_A_MINUTE = 4, 75
JITTER = {"min_scale": 0.9, "max_scale": 1.2, "num_scales": 20, "prob": 1.0, "sizes": None, "divisible_by": None}


def main(folder: Path, minutes: float, side: int) -> None:
    os.environ.update(LIGHTLY_TRAIN_EVENTS_DISABLED="1", LIGHTLY_TRAIN_MODEL_CACHE_DIR=str(folder))
    os.environ.update(LIGHTLY_TRAIN_CACHE_DIR=str(folder / "cache"))
    import lightly_train
    from lightly_train._models.dinov2_vit.dinov2_vit_src.configs import MODELS

    MODELS["vits14"] = MODELS["vits14-noreg"]  # Its default has registers, and our weights have none.
    for kind in ("images", "masks"):  # It has to validate. One image keeps that short, and the last weights are used.
        (folder / kind / "val").mkdir()
        shutil.copy(folder / kind / "train/0.png", folder / kind / "val")
    splits = {name: {kind: folder / kind / name for kind in ("images", "masks")} for name in ("train", "val")}
    steps = round(minutes * STEPS_A_MINUTE)
    lightly_train.train_semantic_segmentation(
        **{
            "out": folder / "run",
            "model": "dinov2/vits14-eomt",
            "data": splits | {"classes": {0: "rest", 1: "object"}},
        },
        **{"steps": steps, "batch_size": BATCH, "gradient_accumulation_steps": 1, "num_workers": 0},
        **{"accelerator": "cpu", "precision": "32-true", "logger_args": {"tensorboard": None}},
        model_args={"lr_warmup_steps": (steps // 20, steps // 10), "num_queries": 16, "loss_num_points": 3136},
        transform_args={"image_size": (side, side), "scale_jitter": JITTER},
    )
    model = lightly_train.load_model(folder / "run/exported_models/exported_last.pt")
    for file in (folder / "images/test").iterdir():
        cv2.imwrite(str(folder / "predicted" / file.name), model.predict(file).byte().numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
