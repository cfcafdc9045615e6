"""Refusing the settings that are for images alone when the data are volumes, and the other way round."""

from cloudseg.config.schema import OBJECT_METRICS, Config, SlicesConfig, needs_volumes
from cloudseg.system.errors import CloudsegError, warn

AS_VOLUMES = "If the images are the numbered slices of volumes, add data.volumes=true."


def check_metric(metric: str, has_volumes: bool) -> None:
    if needs_volumes(metric) and not has_volumes:
        raise CloudsegError(f"The metric {metric} scores volumes, and these are images. {AS_VOLUMES}")
    if has_volumes and metric.partition(":")[0] in OBJECT_METRICS:
        raise CloudsegError(f"The metric {metric} counts objects in images, and these are volumes. Use volume_dice.")


def check_volume_settings(config: Config, has_volumes: bool) -> None:
    check_metric(config.metric, has_volumes)
    data, rule = config.data, config.rule
    if not has_volumes:
        if config.tier.voxel:
            raise CloudsegError(f"resize={config.resize} is a voxel's size, and these are images. {AS_VOLUMES}")
        if config.slices != SlicesConfig() or data.voxel_size:
            warn(f"{'data.voxel_size' if data.voxel_size else 'slices'} has no effect on images. {AS_VOLUMES}")
        return
    faults = {
        f"task={config.task}": data.target.task.learns_objects and "Use task=multilabel or multiclass",
        "data.frames": data.frames > 1 and "slices.neighbours sets how many slices are stacked",
        "data.pseudo": data.pseudo and "Predict the volumes as NIfTI, and add them with data.extra",
        "data.submission_size": data.scoring_size and "They are scored on their own grids",
        "backbone.stored": config.backbone.stored and "Set it to 0",
        f"cache.format={config.cache.format}": config.cache.format in ("lmdb", "none") and "Use memmap",
        "model.head": config.model.head and "Set it to false",
        **{
            f"rule.{name}": getattr(rule, name) and "Set it to false"
            for name in ("relative", "one_object", "skip_black")
        },
    }
    for setting, cure in faults.items():
        if cure:
            raise CloudsegError(f"{setting} is for images, and these are volumes. {cure}.")
