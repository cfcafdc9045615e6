"""Ranks a run's held-out images by how much their labels look like mistakes.

What a wrong label looks like depends on the data and on how good the model is. So each kind of mistake is made on
purpose, on copies of the run's own labels, and a random forest learns to tell those from the labels as they are. A
label is suspect if a forest that has not seen its image takes it for one of the copies.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GroupKFold

from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.errors import Errors
from cloudseg.comparison.labels import mistakes
from cloudseg.comparison.labels.clues import Fit
from cloudseg.comparison.labels.thumbnails import drawn_classes, label_of, thumbnail
from cloudseg.data.cases.catalog import Catalog
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.progress import progress
from cloudseg.system.threads import bounded_map, cores, few_cores

FEWEST = 10
LIKELY = 0.75
"""From this suspicion up, a label is called suspect."""
_COPIES = 1000
"""About how many are made of each kind of mistake."""
_MOST_OF_ONE_LABEL = 12
_DONORS = 100


class Suspect(NamedTuple):
    place: int
    """Its position among the held-out images."""
    image: str
    suspicion: float
    """From 0 to 1. At 0.5, the label is as much like a mistake as like the other labels."""
    kind: str
    detail: str

    @property
    def finding(self) -> str:
        guess = f"perhaps {self.kind}"
        return f"{guess}: {self.detail}" if self.detail else guess

    @property
    def card(self) -> dict[str, str | None]:
        """What a report's gallery says of it."""
        is_likely = self.suspicion >= LIKELY
        note = f"{self.finding if is_likely else 'probably sound'} (suspicion {self.suspicion:.2f})"
        return {"note": note, "suspect": f"perhaps {self.kind}" if is_likely else None}


class _Examined(NamedTuple):
    clues: list[list[float]]
    """Those of the label as it is, and then those of its copies."""
    kinds: list[int]
    """For each, 0 or the number of the mistake."""
    details: dict[str, str]


def suspects(errors: Errors) -> list[Suspect]:
    """All the held-out images, with the most suspect first."""
    held_out = errors.scores.catalog
    if len(held_out) < FEWEST:
        raise CloudsegError(
            f"{errors.run.path} has held out {counted(len(held_out), held_out.noun)}, and --labels needs {FEWEST} to "
            "learn what a sound label looks like. See them in its report, or train with fold=all and a new name."
        )
    examined = _examine(errors)
    names = list(mistakes.mistakes_for(held_out))
    chances = _chances(examined, len(names))
    found = [
        Suspect(place, image, float(1 - own[0]), kind := names[own[1:].argmax()], each.details.get(kind, ""))
        for place, (image, own, each) in enumerate(zip(held_out.ids, chances, examined))
    ]
    return sorted(found, key=lambda each: -each.suspicion)


def _examine(errors: Errors) -> list[_Examined]:
    catalog, rows, ensemble = errors.run.catalog, errors.scores.counts.rows.tolist(), Ensemble([errors.run])
    ways = mistakes.mistakes_for(catalog).values()
    donors = np.random.default_rng(0).permutation(len(catalog))[:_DONORS].tolist()
    others = list(bounded_map(lambda row: label_of(catalog, row), donors, catalog.most_pixels))

    def examine(row: int) -> _Examined:
        maps = ensemble.out_of_fold(row).allowed_maps
        probabilities = thumbnail([maps[label] for label in drawn_classes(catalog)], catalog, row)
        label, random = label_of(catalog, row), np.random.default_rng(row)
        tries = min(int(_COPIES / len(rows) + random.random()), _MOST_OF_ONE_LABEL)
        made = [(kind, way(label, others, random)) for kind, way in enumerate(ways, 1) for _ in range(tries)]
        labels = [(0, label), *((kind, each) for kind, each in made if mistakes.is_changed(label, each))]
        fits = [Fit(each, probabilities) for _, each in labels]
        return _Examined([fit.clues() for fit in fits], [kind for kind, _ in labels], _details(fits[0], catalog, row))

    return list(progress(bounded_map(examine, rows, catalog.most_pixels, few_cores()), len(rows), "Checking labels"))


def _details(fit: Fit, catalog: Catalog, row: int) -> dict[str, str]:
    """What more there is to say, for each kind of mistake that the label may turn out to be."""
    names, entry = [catalog.classes[label] for label in drawn_classes(catalog)], catalog.entries[row]
    shift = np.rint(fit.shift[0] / fit.true.shape[1:] * entry.size).astype(int)
    ways = [f"{abs(far)} px {way[int(far > 0)]}" for far, way in zip(shift, [("up", "down"), ("left", "right")]) if far]
    distance = f"{np.linalg.norm(shift):.0f} voxels" if len(shift) > 2 else ", ".join(ways)
    labelled, predicted = fit.renaming
    return {
        mistakes.MISSING: f"the model finds {'more ' if fit.true.any() else ''}{names[fit.most_missed]}",
        mistakes.ANOTHER_IMAGE: "or else the model fails here",
        mistakes.SHIFTED: f"by about {distance}" if shift.any() else "",
        mistakes.ANOTHER_CLASS: f"{names[labelled]} looks like {names[predicted]}" if labelled != predicted else "",
    }


def _chances(examined: list[_Examined], kinds: int) -> np.ndarray:
    """(images, 1 + kinds): for each label as it is, the forest's vote for "sound" and then for each mistake."""
    clues = np.array([row for each in examined for row in each.clues])
    truth = np.concatenate([each.kinds for each in examined])
    images = np.repeat(np.arange(len(examined)), [len(each.kinds) for each in examined])
    counts = np.bincount(truth)
    weights = np.where(truth == 0, max(int(np.count_nonzero(counts[1:])), 1), 1) / counts[truth]
    chances = np.zeros((len(examined), 1 + kinds))
    for train, test in GroupKFold(5).split(clues, groups=images):
        forest = ExtraTreesClassifier(200, min_weight_fraction_leaf=0.002, max_features=0.3, random_state=0)
        forest.set_params(n_jobs=cores()).fit(clues[train], truth[train], weights[train])
        real = test[truth[test] == 0]
        chances[np.ix_(images[real], forest.classes_)] = forest.set_params(n_jobs=1).predict_proba(clues[real])
    return chances
