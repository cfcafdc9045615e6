"""The commands that made `6962851.zip`. They are spelt out in full, since presets change from release to release."""

BASE = """
    data=generic cache.dir=cache resize=16x24 downsample=area folds=2 augment=flips loss=bce_dice trainer.epochs=6
    model.arch=released_code.Net trainer.batch_size=2 trainer.lr=0.05 trainer.encoder_lr_scale=1 trainer.warmup=0.1
    trainer.sharp_finish=0.25 trainer.accelerator=cpu
"""
RUNS = {
    "plain": "data.root=table fold=all",
    "full": "data.root=table fold=full",
    "stored": "data.root=table fold=all backbone.stored=all predict.flips=true rule.relative=true",
    "added": "data.root=table fold=all data.extra=more data.pseudo=plain",
    "multiclass": "data.root=indices fold=all task=multiclass metric=iou data.ignore=255 data.classes=[sky,a,b]",
    "instances": "data.root=cells fold=all task=instances metric=object_ap",
}
STOPPED = "data.root=table backbone.stored=all trainer.ema=0.5 seed=1 output=stopped"
"""It was stopped after its first step, and `resumed.safetensors` is where the release took it from there."""
TUNE = "data.root=table output=tuned predict.submit=false trainer.weight_decay=interval(0,0.2)"
PACKS = {"blend": "runs/plain runs/stored runs/full --fit-weights", "onnx": "runs/plain runs/stored --onnx"}
STORES = {
    "class folders": ("folders", {}),
    "a table of paths with groups": ("listed", {"group_column": "patient"}),
    "class names and test images beside the masks": ("beside", {}),
    "arrays": ("arrays.npz", {"task": "instances"}),
    "a reader": ("indices", {"source": "released_code.Brightest"}),
    "a reader's test images": ("indices", {"source": "released_code.Brightest", "split": "test"}),
    "planar 16-bit TIFF": ("bands", {}),
    "test images with a window": ("bands", {"split": "test"}),
}


def settings(own: str) -> list[str]:
    return [*BASE.split(), *own.split()]


WRONG = {
    "gaps": ("data.root=gaps", "counted pixels that have no data"),
    "ignored": ("data.root=ignored data.ignore=255", "scored images whose pixels are all ignored"),
    "fibres": ("data.root=fibres task=instances", "read these images or masks otherwise"),
    "negative": ("data.root=negative", "read these images or masks otherwise"),
    "patients": ("data.root=patients data.group_column=patient", "folds split groups"),
    "shifted": ("data.root=three data.extra=two task=multiclass data.classes=[a,b,c]", "read data.extra otherwise"),
}
"""The runs of `6962851-wrong.zip`, whose results were wrong, and what is said of each."""
