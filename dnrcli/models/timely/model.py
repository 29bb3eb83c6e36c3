"""A base class that adds the timely term to a *personal* model, which knows readers and texts but nothing of time.

The *timely term* is a score from an article's age, showings and clicks, which is the same for all readers.
A request ranks either a *page*, which is a given list of articles, or the *pool*, which is all recent articles.
"""

import json
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from dnrcli import progress
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.past import Past
from dnrcli.core.questions import as_click_log, as_impression_log
from dnrcli.core.replay import FROZEN, REPLAY, Protocol
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.timely.session import TimelySession, Weights
from dnrcli.models.timely.term import TimelyTerm
from dnrcli.models.timely.weighting import DEFAULT_WEIGHT, fit_weight

_WEIGHTS_FILE = "timely.json"
_DEFAULT_WEIGHTS = Weights(page=DEFAULT_WEIGHT, pool=DEFAULT_WEIGHT)


class TimelyRecommender(Recommender):
    """A subclass implements the personal model, and has the setting `timely`. If that is off, nothing is added."""

    uses_validation = True  # the validation days decide the weights
    gives_logits = True  # if not, the personal scores are standardised within each request
    term: TimelyTerm | None = None
    # The weights of the personal scores. A frozen term knows much less than one that counts events, so it has its own.
    live_weights = _DEFAULT_WEIGHTS
    frozen_weights = _DEFAULT_WEIGHTS

    @abstractmethod
    def fit_personal(self, train: Past, valid: Past) -> Facts: ...

    @abstractmethod
    def refit_personal(self, past: Past) -> Facts: ...

    @abstractmethod
    def personal_session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session: ...

    @abstractmethod
    def save_personal(self, folder: Path) -> None: ...

    @abstractmethod
    def load_personal(self, folder: Path) -> None: ...

    def fit(self, train: Past, valid: Past) -> Facts:
        self._default_timely_to(train.is_click_log)
        term_facts = self._train_term(train)  # first, so that a personal model that is interrupted can still be saved
        facts = self.fit_personal(train, valid)
        if self.term is None:
            return facts
        # After an interruption the weights keep their defaults. Under torchrun, only the first process needs them.
        if not facts.get("stopped") and progress.is_first_process():
            self.fit_weights(valid)
        return facts | term_facts | {"personal_weights": self._weights_as_json()}

    def refit(self, past: Past) -> Facts:
        """The weights stay as `fit` chose them."""
        self._default_timely_to(past.is_click_log)
        term_facts = self._train_term(past)
        return self.refit_personal(past) | term_facts

    def _default_timely_to(self, default: bool) -> None:
        """Turn the setting `timely` on or off, if it is still None ("auto")."""
        if self.settings.timely is None:
            self.settings = replace(self.settings, timely=default)

    def _train_term(self, past: Past) -> Facts:
        if not self.settings.timely:
            return {}
        progress.note("Learning the timely term. --set timely=false leaves it out.")
        self.term, ranker_facts = TimelyTerm.train(past)
        return {"timely_rankers": ranker_facts}

    def fit_weights(self, valid: Past) -> None:
        """Pages and pools each get a weight. If the validation days cannot teach one, it follows the other."""
        page = self._fit_weight(as_impression_log(valid), REPLAY)
        pool = self._fit_weight(as_click_log(valid), REPLAY)
        self.live_weights = Weights(page=_first_known(page, pool), pool=_first_known(pool, page))
        frozen = _first_known(self._fit_weight(valid, FROZEN))
        self.frozen_weights = Weights(page=frozen, pool=frozen)

    def _fit_weight(self, valid: Past, protocol: Protocol) -> float | None:
        if not len(valid.impressions):
            return None
        session = self.session(valid.catalogue, protocol)
        return fit_weight(valid, session, protocol) if isinstance(session, TimelySession) else None

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        personal = self.personal_session(catalogue, protocol)
        if self.term is None:
            return personal
        term_session = self.term.session(catalogue, protocol)
        if term_session is None:  # the term cannot work under this protocol
            return personal
        weights = self.live_weights if term_session.adapts else self.frozen_weights
        shortlist_length = self.term.shortlist_length(protocol)
        return TimelySession(personal, term_session, weights, shortlist_length, standardises=not self.gives_logits)

    def _weights_as_json(self) -> dict[str, dict[str, float]]:
        return {"live": self.live_weights._asdict(), "frozen": self.frozen_weights._asdict()}

    def save(self, folder: Path) -> None:
        self.save_personal(folder)
        if self.term is not None:
            self.term.save(folder)
            (folder / _WEIGHTS_FILE).write_text(json.dumps(self._weights_as_json()))

    def load(self, folder: Path) -> None:
        # An older model has neither the setting nor the file.
        self._default_timely_to((folder / _WEIGHTS_FILE).exists())
        self.load_personal(folder)
        if self.settings.timely:
            self.term = TimelyTerm.load(folder)
            stored = json.loads((folder / _WEIGHTS_FILE).read_bytes())
            self.live_weights = Weights(**stored["live"])
            self.frozen_weights = Weights(**stored["frozen"])


def _first_known(*weights: float | None) -> float:
    """The first weight that is not None, or else the default."""
    return next((weight for weight in weights if weight is not None), DEFAULT_WEIGHT)
