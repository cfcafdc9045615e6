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
    """Predicting and scoring one image on one view, as between epochs."""
    prediction: float
    """Predicting one held-out image with a finished fold, with any flips, and counting what the rule is fitted on."""
    features: float
    """Computing the output of stored layers."""
    view: float = 0
    """The network's part in predicting one view."""

    views: int = 1

    def test(self, folds: int) -> float:
        """Predicting one test image with so many folds."""
        return self.validation + (folds * self.views - 1) * self.view

    def with_views(self, count: int) -> "Speed":
        return replace(self, prediction=self.prediction + (count - self.views) * self.view, views=count)
