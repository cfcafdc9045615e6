"""Loading a Segmenter from run folders."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from cloudseg.config.schema import Config
from cloudseg.data.stores.store import Store
from cloudseg.inference.feature_cache import FeatureCache
from cloudseg.inference.predictor import Predictor
from cloudseg.inference.segmenter import Segmenter
from cloudseg.inference.stored_backend import Heads, StoredBackend
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.models.build import build
from cloudseg.models.network import Network
from cloudseg.models.split import FrozenLayers
from cloudseg.models.weights import give_weights, load_fold, load_trained
from cloudseg.runs.ensemble import Ensemble
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import Hardware


def load_segmenter(ensemble: Ensemble, channels: Sequence[int], configs: Sequence[Config]) -> Segmenter:
    """The Segmenter of finished runs, from their folders alone.

    For each run, `channels` is that of its images, and `configs` has its settings with this machine's device and cache.
    """
    predictors = list(map(_predictor, ensemble.runs, channels, configs))
    return Segmenter(ensemble.lead.catalog.classes, predictors, ensemble.blend, ensemble.rule)


def _predictor(run: Run, channels: int, config: Config) -> Predictor:
    """The mean of a run's finished folds."""
    hardware = Hardware.of(config.trainer)
    options = config.trainer, hardware, config.predict.flips
    backend: TorchBackend
    if config.backbone.stored:
        backend = StoredBackend(partial(_heads, run, config, hardware), *options)
    else:
        networks = [_network(run, fold, channels).place(hardware.device) for fold in run.finished_folds]
        backend = TorchBackend(networks, *options)
    return Predictor(backend, config.tiles, config.rule.skip_black)


def _network(run: Run, fold: int, channels: int) -> Network:
    network = build(run.config.model, run.config.backbone, channels, len(run.catalog.classes), pretrained=False)
    give_weights(network, load_fold(run, fold), run.config.model.arch)
    return network


def _heads(run: Run, config: Config, hardware: Hardware, store: Store) -> list[Heads]:
    """The folds, grouped by their frozen layers. Those differ only if each fold started from another run's."""
    cache = FeatureCache(config, store, hardware)
    groups = defaultdict(list)
    for fold in run.finished_folds:
        groups[run.stored_weights(fold)].append(fold)
    heads = []
    for folds in groups.values():
        whole = _network(run, folds[0], store.channels)
        frozen = FrozenLayers(whole, config.model, config.backbone, store.channels, cache.items.size)
        networks = [frozen.rest() for _ in folds]
        for fold, network in zip(folds, networks):
            network.load_state_dict(load_trained(run, fold))
            network.place(hardware.device)
        heads.append(Heads(cache.features(frozen).select(cache.items_of(store)), networks))
    return heads
