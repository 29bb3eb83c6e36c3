"""Every model, by name. This file imports none of them, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from dnrcli.errors import UsageError
from dnrcli.settings import configure

if TYPE_CHECKING:
    from dnrcli.models.base import Recommender


@dataclass(frozen=True)
class Entry:
    target: str  # "module:Class" in this package: a Recommender, or a Network
    settings: Mapping[str, object] = field(default_factory=dict)


MODELS = {
    "dnr": Entry("dnr:Dnr"),
    "dnr-no-sp": Entry("dnr:Dnr", {"gamma_ge": 1, "gamma_sp": 0}),
    "dnr-plus": Entry("plus.model:DnrPlus"),
    "adaptive-tags": Entry("adaptive_tags:AdaptiveTagsModel"),
    "dkn": Entry("dkn:Dkn"),
    "npa": Entry("npa:Npa"),
    "lstur": Entry("lstur:Lstur"),
    "mvl": Entry("mvl:Mvl"),
    "fim": Entry("fim:Fim"),
    "nrms": Entry("nrms:Nrms"),
    "ptga": Entry("ptga:Ptga"),
    "libfm": Entry("libfm:LibFm"),
    "deepfm": Entry("deepfm:DeepFm"),
    "dssm": Entry("dssm:Dssm"),
    "dfm": Entry("dfm:Dfm"),
    "tfidf": Entry("tfidf:TfidfModel"),
    "trending": Entry("trending:Trending"),
    "random": Entry("random:Random"),
}
COMPARED = ("dnr", "dnr-no-sp", "dkn", "npa", "lstur", "mvl", "nrms", "tfidf", "random")
"""What `compare` runs by default."""


def create(name: str, settings: Mapping[str, object] | None = None) -> "Recommender":
    """An untrained model."""
    if name not in MODELS:
        raise UsageError(f"There is no model {name!r}. The models are: {', '.join(MODELS)}.")
    from dnrcli.models.base import Recommender

    module, _, attribute = MODELS[name].target.partition(":")
    kind = getattr(import_module(f"dnrcli.models.{module}"), attribute)
    chosen = configure(kind.Settings, {**MODELS[name].settings, **(settings or {})})
    if issubclass(kind, Recommender):
        return kind(chosen)
    from dnrcli.models.network_model import NetworkModel

    return NetworkModel(kind, chosen)
