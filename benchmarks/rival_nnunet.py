"""nnU-Net on the clock. `rivals.py` runs this in nnU-Net's own environment: `python THIS FOLDER MINUTES GIGABYTES`.

Its planner, network, loss and augmentation are its own. Three things are fitted to a CPU. A small memory target gives
smaller patches, the schedule runs over the minutes in place of 1,000 epochs, and predictions are not mirrored.
For volumes, a configuration and a batch size follow the gigabytes.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path


def main(folder: Path, minutes: float, gigabytes: float, configuration: str = "2d", batch: str = "") -> None:
    os.environ.update({f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")})
    os.environ.update(nnUNet_n_proc_DA="2", nnUNet_wandb_enabled="0")
    import torch
    from nnunetv2.dataset_conversion.generate_dataset_json import generate_dataset_json
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments, preprocess
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    raw = folder / "raw/Dataset001_Set"
    shutil.copytree(folder / "masks/train", raw / "labelsTr")
    (raw / "imagesTr").mkdir()
    images = sorted((folder / "images/train").iterdir())
    suffix = "".join(images[0].suffixes)
    for file in images:
        shutil.copy(file, raw / f"imagesTr/{file.name.removesuffix(suffix)}_0000{suffix}")
    channels, labels = ("RGB", ["background", "object"]) if suffix == ".png" else (["MRI"], ["background", "1", "2"])
    values = {name: value for value, name in enumerate(labels)}
    generate_dataset_json(str(raw), dict(enumerate(channels)), values, len(images), suffix)
    extract_fingerprints([1], num_processes=2)
    plan_experiments([1], gpu_memory_target_in_gb=gigabytes, overwrite_plans_name="small")
    if batch:
        file = folder / "preprocessed/Dataset001_Set/small.json"
        plans = json.loads(file.read_text())
        plans["configurations"][configuration]["batch_size"] = int(batch)
        file.write_text(json.dumps(plans))
    preprocess([1], "small", [configuration], [2])

    os.environ.update(nnUNet_n_proc_DA="0")  # The cores are busy, so workers would gain nothing.
    torch.set_num_threads(os.cpu_count())
    cpu = torch.device("cpu")
    trainer = get_trainer_from_args("1", configuration, "all", plans_identifier="small", device=cpu)
    trainer.on_train_start()
    trainer.network.train()
    began, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - began) / (60 * minutes)) < 1:
        trainer.lr_scheduler.step(done * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    print(f"{steps} steps of {trainer.batch_size} patches of {trainer.configuration_manager.patch_size}")
    trainer.on_train_end()

    predictor = nnUNetPredictor(device=cpu, use_mirroring=False, perform_everything_on_device=False, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ("all",))
    test = sorted((folder / "images/test").iterdir())
    predictor.predict_from_files_sequential(
        [[str(file)] for file in test], [str(folder / "predicted" / file.name.removesuffix(suffix)) for file in test]
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(float, sys.argv[2:4]), *sys.argv[4:])
