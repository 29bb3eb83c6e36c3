"""Every model, by name. This file imports none of them, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from dnrcli.errors import UsageError
from dnrcli.settings import configure

if TYPE_CHECKING:
    from dnrcli.models.base import Options, Recommender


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
    "ptga": Entry("tags.ptga:Ptga"),
    "libfm": Entry("neural.scorers.libfm:LibFm"),
    "deepfm": Entry("neural.scorers.deepfm:DeepFm"),
    "dssm": Entry("neural.scorers.dssm:Dssm"),
    "dfm": Entry("neural.scorers.dfm:Dfm"),
    "cosine": Entry("floors.cosine:Cosine"),
    "tfidf": Entry("floors.tfidf:TfidfModel"),
    "next-click": Entry("floors.next_click:NextClick"),
    "trending": Entry("floors.trending:Trending"),
    "most-read": Entry("floors.most_read:MostRead"),
    "random": Entry("floors.random:Random"),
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


def create(name: str, settings: Mapping[str, object] | None = None, options: "Options | None" = None) -> "Recommender":
    """An untrained model."""
    if name not in MODELS:
        raise UsageError(f"There is no model {name!r}. The models are: {', '.join(MODELS)}.")
    from dnrcli.models.base import Recommender

    module, _, attribute = MODELS[name].target.partition(":")
    kind = getattr(import_module(f"dnrcli.models.{module}"), attribute)
    chosen = configure(kind.Settings, {**MODELS[name].settings, **(settings or {})})
    if issubclass(kind, Recommender):
        return kind(chosen, options)
    from dnrcli.models.neural.model import NetworkModel

    return NetworkModel(kind, chosen, options)
