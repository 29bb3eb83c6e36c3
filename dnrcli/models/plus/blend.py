"""The listwise model that turns features into a score."""

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.models.neural.bags import Bags
from dnrcli.progress import Advance
from dnrcli.ragged import Ragged, renumber

EVALUATIONS = 120
# Each penalty is divided by the number of impressions, so more data frees the prior and the hidden layer.
_LINEAR_PENALTY, _HIDDEN_PENALTY, _PRIOR_PENALTY = 5.0, 20.0, 12.0


class Blend(nn.Module):
    """A linear term and one hidden layer over the features, plus a click prior from the article's description."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int, description: int, hidden: int) -> None:
        super().__init__()
        self.linear, self.prior = nn.Parameter(torch.zeros(features)), nn.Parameter(torch.zeros(description))
        self.inner = nn.Parameter(0.2 * torch.randn(features, hidden))
        self.bias, self.outer = nn.Parameter(torch.zeros(hidden)), nn.Parameter(0.2 * torch.randn(hidden))
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    def forward(self, standardised: Tensor, prior: Tensor) -> Tensor:
        hidden = torch.addmm(self.bias, standardised, self.inner).relu_()
        return standardised @ self.linear + hidden @ self.outer + prior

    @torch.inference_mode()
    def score(self, features: np.ndarray, candidates: np.ndarray, described: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(candidates, return_inverse=True)
        prior = torch.from_numpy(described[distinct]) @ self.prior
        return self((torch.from_numpy(features).float() - self.mean) / self.spread, prior[places]).numpy()

    def fit(
        self,
        features: np.ndarray,
        candidates: Ragged,
        labels: np.ndarray,
        weights: np.ndarray,
        described: np.ndarray | None,
        advance: Advance,
    ) -> None:
        """Softmax loss over each impression, by L-BFGS. `weights` has one for each; without `described`, no prior."""
        x = torch.from_numpy(features).float()
        self.mean, spread = x.mean(0), x.std(0)
        self.spread = spread.where(spread > 1e-4, torch.inf)  # what never varied is ignored from now on
        x = (x - self.mean).div_(self.spread)
        distinct, places = renumber(candidates.values, int(candidates.values.max()) + 1)
        table = torch.zeros(len(distinct), len(self.prior)) if described is None else torch.tensor(described[distinct])
        bags = Bags(candidates.like(places), x.device)
        shares = (weights / weights.sum() / candidates.like(labels).sums()).repeat(candidates.lengths)[labels]
        clicks, share = torch.from_numpy(np.flatnonzero(labels)), torch.from_numpy(shares).float()
        optimiser = torch.optim.LBFGS(
            self.parameters(), 1, EVALUATIONS, EVALUATIONS, history_size=20, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            chances = bags.softmax(self(x, (table @ self.prior).index_select(0, bags.index)))
            hidden = self.inner.square().sum() + self.outer.square().sum()
            penalty = _LINEAR_PENALTY * self.linear.square().sum() + _HIDDEN_PENALTY * hidden
            penalty = penalty + _PRIOR_PENALTY * self.prior.square().sum()
            loss = penalty / len(candidates) - (chances[clicks] + 1e-20).log() @ share
            loss.backward()
            advance(1)
            return loss

        optimiser.step(objective)
