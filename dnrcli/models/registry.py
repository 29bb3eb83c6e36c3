"""Every model, by name. This file imports none of them, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from dnrcli.errors import UsageError
from dnrcli.settings import configure

if TYPE_CHECKING:
    from dnrcli.models.base import Options, Recommender
    from dnrcli.models.outside import OutsideModel


@dataclass(frozen=True)
class Entry:
    target: str  # "module:Class" in this package: a Recommender, or a Network
    settings: Mapping[str, object] = field(default_factory=dict)


MODELS = {
    "dnr": Entry("neural.scorers.dnr:Dnr"),
    "dnr-no-sp": Entry("neural.scorers.dnr:Dnr", {"gamma_ge": 1, "gamma_sp": 0}),
    "dnr-plus": Entry("plus.model:DnrPlus"),
    "adaptive-tags": Entry("tags.adaptive_tags:AdaptiveTagsModel"),
    "dkn": Entry("neural.scorers.dkn:Dkn"),
    "npa": Entry("neural.scorers.npa:Npa"),
    "lstur": Entry("neural.scorers.lstur:Lstur"),
    "mvl": Entry("neural.scorers.mvl:Mvl"),
    "fim": Entry("neural.scorers.fim:Fim"),
    "nrms": Entry("neural.scorers.nrms:Nrms"),
    "naml": Entry("neural.scorers.naml:Naml"),
    "miner": Entry("neural.scorers.miner:Miner"),
    "caum": Entry("neural.scorers.caum:Caum"),
    "fastformer": Entry("neural.scorers.fastformer:Fastformer"),
    "ptga": Entry("tags.ptga:Ptga"),
    "libfm": Entry("neural.scorers.libfm:LibFm"),
    "deepfm": Entry("neural.scorers.deepfm:DeepFm"),
    "dssm": Entry("neural.scorers.dssm:Dssm"),
    "dfm": Entry("neural.scorers.dfm:Dfm"),
    "cosine": Entry("baselines.cosine:Cosine"),
    "tfidf": Entry("baselines.tfidf:TfidfModel"),
    "next-click": Entry("baselines.next_click:NextClick"),
    "trending": Entry("baselines.trending:Trending"),
    "most-read": Entry("baselines.most_read:MostRead"),
    "random": Entry("baselines.random:Random"),
}
COMPARED = (
    "dnr",
    "dnr-no-sp",
    "dkn",
    "npa",
    "lstur",
    "mvl",
    "nrms",
    "cosine",
    "tfidf",
    "next-click",
    "trending",
    "random",
)
"""What `compare` runs by default."""


def canonical(name: str) -> str:
    """Our own models may be typed in any letter case."""
    return name.lower() if name.lower() in MODELS else name


def fixed_settings(name: str) -> Mapping[str, object]:
    return MODELS[name].settings if name in MODELS else {}


def outside(name: str) -> "OutsideModel | None":
    """None for one of our own."""
    if name in MODELS:
        return None
    from dnrcli.models.outside import OutsideModel

    if (found := OutsideModel.named(name)) is None:
        raise UsageError(f"There is no model {name!r}. The models are: {', '.join(MODELS)}; or FILE.py:Class.")
    return found


def create(name: str, settings: Mapping[str, object] | None = None, options: "Options | None" = None) -> "Recommender":
    """An untrained model."""
    from dnrcli.models.base import Recommender

    if source := outside(name):
        kind = source.load()
    else:
        module, _, attribute = MODELS[name].target.partition(":")
        kind = getattr(import_module(f"dnrcli.models.{module}"), attribute)
    given = {**fixed_settings(name), **(settings or {})}
    if issubclass(kind, Recommender):
        return kind(configure(kind.Settings, given), options)
    from dnrcli.models.neural.model import NetworkModel, pretrained_encoder
    from dnrcli.models.neural.network import Network

    if not issubclass(kind, Network):
        raise UsageError(f"{name} is neither a Network nor a Recommender. Subclass one of them.")
    chosen = configure(kind.Settings, given)
    if pretrained_encoder(chosen):
        chosen = configure(kind.Settings, {**getattr(chosen, "WITH_ENCODER", {}), **given})
    return NetworkModel(kind, chosen, options)
