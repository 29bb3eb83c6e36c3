"""Layers over titles and histories. Each takes packed or padded lists, and chooses its own kernel."""

from dnrcli.models.neural.layers.attention import AdditiveAttention, SelfAttention, pool, self_attend
from dnrcli.models.neural.layers.basic import Dropout, LargeProduct, Linear, perceptron, tanh
from dnrcli.models.neural.layers.convolution import Convolution, centred, pooled_convolution

__all__ = [
    "AdditiveAttention",
    "Convolution",
    "Dropout",
    "LargeProduct",
    "Linear",
    "SelfAttention",
    "centred",
    "perceptron",
    "pool",
    "pooled_convolution",
    "self_attend",
    "tanh",
]
