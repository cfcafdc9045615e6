"""The lengths of one object, as scikit-image measures them."""

import math
from collections.abc import Sequence

import numpy as np

LENGTHS = {2: ("diameter", "perimeter", "major_axis", "minor_axis"), 3: ("diameter", "major_axis", "minor_axis")}
"""By the number of axes."""
MOST_PIXELS = 10**8
"""An object whose box has more is not drawn to be measured."""


def lengths_of(mask: np.ndarray, spacing: Sequence[float] | None = None) -> dict[str, float]:
    """`mask` is the object in its box. Pixels that are not square give no perimeter."""
    from skimage.measure import perimeter, regionprops

    (region,) = regionprops(mask.astype(np.uint8, copy=False), spacing=spacing and tuple(spacing))
    # The eigenvalues of a flat object can come out just under 0, where scikit-image's own root would fail.
    variances = np.sum(region.inertia_tensor_eigvals) / (mask.ndim - 1) - np.array(region.inertia_tensor_eigvals)
    minor, *_, major = 2 * np.sqrt((mask.ndim + 2) * variances.clip(0))
    found = {"diameter": region.equivalent_diameter_area, "major_axis": major, "minor_axis": minor}
    if mask.ndim == 2 and (not spacing or math.isclose(*spacing, rel_tol=1e-3)):
        found["perimeter"] = perimeter(mask) * (spacing[0] if spacing else 1)
    return {name: float(value) for name, value in found.items()}
