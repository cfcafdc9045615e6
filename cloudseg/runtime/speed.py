"""The Speed of a configuration on this machine."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Speed:
    """Seconds. All but `start` and `training` are for one image or volume."""

    start: float
    """Building the model, and its first steps."""
    training: float
    """Training on one of a batch's images, tiles or slices."""
    validation: float
    """Scoring one held-out image between epochs."""
    prediction: float
    """Predicting one image with a finished fold, with any flips, and with scoring."""
    features: float
    """Computing the output of stored layers."""
    view: float = 0
    """What each further flip adds to `prediction`."""

    def with_more_views(self, count: int) -> "Speed":
        return replace(self, prediction=self.prediction + count * self.view)
