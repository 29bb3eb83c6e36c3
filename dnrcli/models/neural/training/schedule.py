"""The settings of training.

`setting` declares a field with its default, its help text and its bounds. The help calls the value None "auto".
"""

from dataclasses import dataclass
from typing import Literal

from dnrcli.settings import setting


def rate(default: float) -> float:
    """The setting `learning_rate`, for which each model has a default of its own."""
    return setting(default, "Adam's step size", low=0)


@dataclass(frozen=True)
class Schedule:
    learning_rate: float = rate(3e-4)
    batch_size: int = setting(100, "clicks in a step, over all processes", low=1)
    epochs: int | None = setting(None, "run exactly this many epochs; auto stops early", low=1)
    max_epochs: int = setting(20, "the most epochs that early stopping may take", low=1)
    max_steps: int | None = setting(None, "stop after this many steps", low=1)
    patience: int = setting(3, "validations without a gain before stopping", low=1)
    # The model is validated at the end of each epoch, and also within an epoch that has more steps than this.
    validate_every: int = setting(2000, "steps between validations in a longer epoch", low=1)
    # The number type of the large matrix products. "auto" is bfloat16 if the device supports it.
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "of the large products in training")
    # Whether a step updates only the user embeddings that its batch uses. None turns this on if there are many users.
    sparse_users: bool | None = setting(None, "update only the batch's users, by Adagrad; auto does for large tables")
    # None turns padding on when one of dnr's own models trains on a GPU. `capture` needs it, for its fixed shapes.
    padded: bool | None = setting(None, "train on batches of a few fixed shapes; auto does on a GPU, for dnr's models")
    capture: bool = setting(False, "replay each padded step on a GPU as one CUDA graph")
