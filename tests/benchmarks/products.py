"""Times matrix products with torch's private oneDNN operators, and with its public `linear`.

python -m tests.benchmarks.products
"""

from functools import partial
from timeit import repeat

import torch
from torch.nn import functional as F

from dnrcli.core import products

SHAPES = [(64, 256, 768), (1000, 384, 1536), (20_000, 300, 400)]  # rows, inputs, outputs
CALLS = 5


def milliseconds(function):
    return min(repeat(function, number=CALLS, repeat=7)) / CALLS * 1000


def forward_and_backward(linear, x, weight):
    torch.autograd.grad(linear(x, weight).sum(), [x, weight])


def main():
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, oneDNN in use: {products.USES_ONE_DNN}")
    for rows, inputs, outputs in SHAPES:
        x = torch.randn(rows, inputs, requires_grad=True)
        weight = torch.randn(outputs, inputs, requires_grad=True)
        ours = milliseconds(partial(forward_and_backward, products.linear, x, weight))
        public = milliseconds(partial(forward_and_backward, F.linear, x, weight))
        print(f"{rows} x {inputs} x {outputs}, training: {ours:.2f} ms, public {public:.2f} ms")
        with torch.no_grad():
            ours = milliseconds(partial(products.fixed_linear(weight), x))
            public = milliseconds(partial(F.linear, x, weight))
        print(f"{rows} x {inputs} x {outputs}, fixed weights: {ours:.2f} ms, public {public:.2f} ms")


if __name__ == "__main__":
    main()
