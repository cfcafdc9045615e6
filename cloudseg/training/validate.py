"""Scoring held-out images during training. Each is counted once, however many ranks share them."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from cloudseg.data.stores.base import Store
from cloudseg.evaluation.dice import HALF, mask_dice
from cloudseg.evaluation.predictions import Prediction
from cloudseg.threads import parallel_map
from cloudseg.training.predict import Predictor
from cloudseg.training.ranks import Ranks

Keeper = Callable[[int, bytes], None]

_ROUND = 64
"""Images for each rank between two hand-overs to the leader."""


def validate(predictor: Predictor, store: Store, rows: np.ndarray, ranks: Ranks, keep: Keeper | None = None) -> float:
    """The competition's Dice at a threshold of 0.5. The leader's `keep` gets every encoded prediction."""
    config, catalog, mine = predictor.config, store.catalog, rows[ranks.rank :: ranks.size].tolist()

    def score(item: tuple[int, Prediction]) -> tuple[int, float, bytes]:
        row, prediction = item
        source = catalog.entries[row].size
        restored = prediction.restore(config.tier.method, source, config.data.scoring_size or source)
        dice = mask_dice(restored.maps > HALF, catalog.masks(row, config.data.scoring_size)).mean()
        smaller = min(prediction, restored, key=lambda each: each.black.size)
        return row, float(dice), smaller.to_bytes() if keep else b""

    results = parallel_map(score, zip(mine, predictor.over(store.subset(mine), config.trainer.resident)))
    total = 0.0
    for _ in range(0, len(rows), _ROUND * ranks.size):
        part = list(islice(results, _ROUND))
        total += sum(dice for _, dice, _ in part)
        if keep:
            for row, _, record in (result for each in ranks.gather(part) for result in each):
                keep(row, record)
    return ranks.total(total) / len(rows)
