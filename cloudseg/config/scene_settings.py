"""Refusing the settings that need whole images when the data are scenes, which are read by window."""

from cloudseg.config.schema import Config
from cloudseg.geometry.resampling import check_by_window
from cloudseg.system.errors import CloudsegError, warn

WITH_TILES = "resize=native tiles=random (or a scale, as resize=0.5x), or let experiment=auto choose"
_WHOLE_IMAGE_RULES = ("relative", "parts", "one_object", "at_least_one", "skip_black")


def check_scene_settings(config: Config, has_scenes: bool) -> None:
    data = config.data
    if not has_scenes:
        for key in sorted({"block", "margin", "skip_blank"}.intersection(data.typed)):
            warn(f"data.{key} has no effect, since these images are read whole. data.scenes=true reads them by window.")
        return
    if config.tiles.mode == "none" and not config.tier.size:
        raise CloudsegError(f"These images are scenes, which are too large to train on whole. Use {WITH_TILES}.")
    check_by_window(config.tier.method)
    faults = {
        "data.frames": data.frames > 1 and "Set it to 1",
        "data.pseudo": data.pseudo and "Predict with --format geotiff, and add those labels with data.extra",
        "data.submission_size": data.scoring_size and "Set it to native",
        "backbone.stored": config.backbone.stored and "Set it to 0",
        "model.head": config.model.head and "Set it to false",
        **{f"rule.{name}": getattr(config.rule, name) and "Set it to false" for name in _WHOLE_IMAGE_RULES},
    }
    for setting, cure in faults.items():
        if cure:
            raise CloudsegError(
                f"{setting} needs whole images, and these are scenes, which are read by window. {cure}."
            )
