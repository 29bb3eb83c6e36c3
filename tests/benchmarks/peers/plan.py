"""The rows of the table: the settings that `tune` tries for each, and the best of them, which `run` uses.

dnr's own networks get the fewest epochs that reach their peer's AUC on validation, or else their best.
"""

from dataclasses import dataclass, field
from itertools import product

from tests.benchmarks.peers.contenders import Own, Peer


def grid(**values):
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


@dataclass(frozen=True)
class Row:
    name: str
    contender: Peer | Own
    settings: dict = field(default_factory=dict)
    variant: dict = field(default_factory=dict)  # settings that need no fitting of their own
    settings_tried: list[dict] = field(default_factory=list)
    variants_tried: list[dict] = field(default_factory=lambda: [{}])


NRMS = Peer("recommenders", "newsrec", {"model_type": "nrms"})
LSTUR = Peer("recommenders", "newsrec", {"model_type": "lstur"})
SASREC = Peer("rectools", "sasrec")
ITEM_KNN = Peer("implicit", "item_knn")

EPOCHS = grid(epochs=[1, 2, 3])
NRMS_RATES = grid(learning_rate=[1e-4, 3e-4, 2e-3])
LSTUR_RATES = grid(learning_rate=[3e-4, 2e-3])
BEST_RATE = {"learning_rate": 3e-4}
# See drivers/replay.py. The first only breaks ties.
TRENDS = [
    {"trend_added": 1e-6, "trend_power": 0},
    {"trend_added": 0.5, "trend_power": 0},
    {"trend_added": 0.1, "trend_power": 0.5},
]
KNN_SETTINGS = grid(refit_minutes=[5], weighting=["counts", "cosine"], window_hours=[6, 24])
KNN_VARIANTS = [trend | decay for trend in TRENDS for decay in grid(history_decay=[0.1, 0.6])]
HOURLY_SASREC = grid(refit_minutes=[60], window_hours=[24], epochs=[3], learning_rate=[2e-3, 1e-2], dropout=[0.2])
FRESH_SASREC = {"refit_minutes": 15, "epochs": 1, "dropout": 0.2}
CAIXIN_SASREC = [*HOURLY_SASREC, FRESH_SASREC | {"window_hours": 24, "learning_rate": 1e-2}]
GLOBO_SASREC = [*HOURLY_SASREC, FRESH_SASREC | {"window_hours": 6, "learning_rate": 2e-3}]

BEST_TREND = TRENDS[2]  # for both peers, on both logs
BEST_KNN_VARIANT = BEST_TREND | {"history_decay": 0.6}
CAIXIN_KNN = {"refit_minutes": 5, "weighting": "counts", "window_hours": 24}
GLOBO_KNN = {"refit_minutes": 5, "weighting": "cosine", "window_hours": 24}
AS_IT_COMES = [{}]  # one trial, with the default settings

ROWS = {
    "mind": [
        Row("Recommenders NRMS", NRMS, BEST_RATE, {"epochs": 1}, NRMS_RATES, EPOCHS),
        Row("Recommenders LSTUR", LSTUR, BEST_RATE, {"epochs": 3}, LSTUR_RATES, EPOCHS),
        Row("dnr nrms", Own("nrms"), {"epochs": 1}, settings_tried=EPOCHS),
        Row("dnr lstur", Own("lstur"), {"epochs": 3}, settings_tried=EPOCHS),
        Row("dnr dnr", Own("dnr"), {"epochs": 1}, settings_tried=EPOCHS[:1]),
        Row("dnr cosine", Own("cosine", ("--encoder", "words")), settings_tried=AS_IT_COMES),
        Row("dnr-plus", Own("dnr-plus", ("--encoder", "words", "--no-refit"))),
    ],
    "caixin": [
        Row("implicit item-to-item", ITEM_KNN, CAIXIN_KNN, BEST_KNN_VARIANT, KNN_SETTINGS, KNN_VARIANTS),
        Row("RecTools SASRec", SASREC, CAIXIN_SASREC[1], BEST_TREND, CAIXIN_SASREC, TRENDS),
        Row("dnr-plus", Own("dnr-plus", ("--encoder", "words"))),
    ],
    "globo": [
        Row("implicit item-to-item", ITEM_KNN, GLOBO_KNN, BEST_KNN_VARIANT, KNN_SETTINGS, KNN_VARIANTS),
        Row("RecTools SASRec", SASREC, GLOBO_SASREC[2], BEST_TREND, GLOBO_SASREC, TRENDS),
        Row("dnr-plus", Own("dnr-plus")),
    ],
}
# `--quick` replaces these settings, where a row has them.
QUICK = {"epochs": 1, "refit_minutes": 24 * 60, "window_hours": 7 * 24}
