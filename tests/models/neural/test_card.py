"""What only a GPU can show. Without one, these are skipped."""

import numpy as np
import pytest
import torch

from dnrcli.machine import choose_device, reproducible
from dnrcli.models import registry
from dnrcli.workflows.train import load_model, train
from tests.models.neural.test_padded import NETWORKS
from tests.support.settings import quick

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def trained(dataset, name, **changes):
    model = registry.create(name, quick(name, epochs=2, batch_size=90, dropout=0.2, **changes))
    with reproducible(choose_device(), 0):
        trainer = model.trainer(dataset.past("train"))
        trainer.run(None)
    return trainer


@pytest.mark.parametrize(("name", "changes"), [*((name, {}) for name in NETWORKS), ("lstur", {"sparse_users": True})])
def test_captured_steps_give_the_weights_of_eager_ones(dataset, name, changes):
    captured = trained(dataset, name, capture=True, **changes)
    eager = trained(dataset, name, capture=False, **changes)
    assert len({weight for _, weight in captured.padded.captured}) == 2  # of a full batch, and of the last
    assert not eager.padded.captured
    torch.testing.assert_close(captured.module.state_dict(), eager.module.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_from_the_card_scores_alike_on_a_cpu(dataset, tmp_path, name, padded):
    train(dataset.path, tmp_path / "model", name, settings=quick(name, max_steps=3, padded=padded), device="cuda")
    requests = dataset.split("test").requests()
    models = (load_model(tmp_path / "model", device).recommender for device in ("cpu", "cuda"))
    scores = [model.session(dataset.catalogue()).score(requests) for model in models]
    np.testing.assert_allclose(*scores, atol=1e-3, rtol=1e-3)
