"""The commands that made `6962851.zip` and `bbd37c8.zip`. They are spelt out in full, since presets change."""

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
    "gaps": "data.root=gaps",
    "ignored": "data.root=ignored data.ignore=255",
    "fibres": "data.root=fibres task=instances",
    "negative": "data.root=negative",
    "patients": "data.root=patients data.group_column=patient",
    "shifted": "data.root=three data.extra=two task=multiclass data.classes=[a,b,c]",
}
"""The runs of `6962851-wrong.zip`, whose data was misread."""


LATEST = """
    data=generic cache.dir=cache folds=2 augment=flips model.arch=released_code.Net trainer.epochs=6
    trainer.batch_size=2 trainer.lr=0.05 trainer.accelerator=cpu trainer.precision=fp32 report=false
"""
_VOLUMES = "data=volumes data.root=organs resize=native fold=all"
_SCENE = "data.root=ground data.regions=true resize=native tiles=random tiles.size=16x16 data.block=32 fold=all"
_INT8 = """
    data.root=photos resize=28x28 model.arch=Probe model.args.stages=[1] backbone=dinov2_small backbone.stored=all
    backbone.weights=patterned.safetensors trainer.precision=auto trainer.backend=int8 trainer.lr=0.005
"""
LATEST_RUNS = {
    "volumes": _VOLUMES,
    "volumes-1": f"{_VOLUMES} seed=1",
    "scene": _SCENE,
    "scene-1": f"{_SCENE} seed=1",
    "planned": "data.root=photos experiment=auto resize=32x32 folds=2",
    "stretch": "data.root=photos resize=32x32 trainer.final_stretch=0.5",
    "int8": _INT8,
    "white": "data.root=deep resize=32x32 data.white_level=4000",
    "marked": "data.root=negative resize=32x32",
    "boxes": "data.root=boxes resize=32x32",
    "rows": "data.root=rows resize=32x32",
}
"""The runs of `bbd37c8.zip`. `marked` has images whose hashes carry a mark. The data of the last two is read otherwise
today: some objects have only a box, and a table calls some rows `test`. The pictures in their `examples.json` are
blanked, to keep the archive small."""
LATEST_STOPPED = {
    "stopped": "data.root=photos resize=32x32 trainer.ema=0.5 trainer.final_stretch=0.5",
    "stopped-volumes": f"{_VOLUMES} fold=0",
    "stopped-scene": f"{_SCENE} fold=0",
}
"""Each was stopped after its first step, and `NAME.safetensors` is where the release took it from there."""
LATEST_PACKS = {"onnx": "stretch --onnx", "white": "white", "volumes": "volumes volumes-1"}
