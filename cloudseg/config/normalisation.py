"""Which statistics a model's input is normalised with. The run's hash needs this before any model is built."""

from cloudseg.config.schema import Config


def needs_data_statistics(config: Config, channels: int) -> bool:
    """Whether a frame is neither grey nor RGB, so that no encoder has statistics for it."""
    return channels // config.data.frames not in (1, 3)


def hash_mark(config: Config, channels: int) -> str | None:
    """What sets a run apart from one of the same command that was normalised with ImageNet's statistics, wrongly."""
    if needs_data_statistics(config, channels):
        return "data"
    own_model = "." in config.model.arch
    return "encoder" if config.backbone.name.startswith("timm-tf_efficientnet_lite") and not own_model else None
