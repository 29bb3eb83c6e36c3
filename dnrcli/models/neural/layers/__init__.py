"""Neural layers over lists, such as the words of titles and the clicks of histories.

The lists may be padded to one length, or packed end to end. Each layer chooses the implementation that suits its input.
"""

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
