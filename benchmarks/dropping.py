"""A seeded simulation of `--drop`: how often the true best arm is dropped, and how much training is saved.

Run it as `python -m benchmarks.dropping`.
"""

import numpy as np

from cloudseg.comparison.statistics import hopeless
from cloudseg.system.console import say, table

FOLDS = 5


def simulated(arms: int, spread: float, sweeps: int = 4000) -> tuple[float, float]:
    """The share of sweeps that drop the true best, and the speed-up.

    The arms' true scores have the standard deviation `spread`, in units of the noise of one arm on one fold.
    """
    random = np.random.default_rng(0)
    lost = trained = 0
    for _ in range(sweeps):
        true = spread * random.normal(size=arms)
        scores = true[:, None] + 5 * random.normal(size=FOLDS) + random.normal(size=(arms, FOLDS))
        alive = np.arange(arms)
        for fold in range(1, FOLDS):
            trained += len(alive)
            alive = alive[~hopeless(scores[alive, :fold]) | (alive == 0)]
        trained += len(alive)
        lost += true.argmax() not in alive
    return lost / sweeps, sweeps * arms * FOLDS / trained


def main() -> None:
    spreads = (0.5, 1, 2, 4, 8)
    rows = [
        [str(arms), *("{:.1%}, {:.2f}x".format(*simulated(arms, spread)) for spread in spreads)]
        for arms in (2, 4, 8, 16)
    ]
    say(table(["arms", *(f"spread {spread:g}" for spread in spreads)], rows))


if __name__ == "__main__":
    main()
