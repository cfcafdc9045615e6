"""Which statistics a model's input is normalised with. The run's hash needs this before any model is built."""

from cloudseg.config.schema import Config


def needs_data_statistics(config: Config, channels: int) -> bool:
    """Whether a frame is neither grey nor RGB, so that no encoder has statistics for it."""
    return channels // config.data.frames not in (1, 3)
