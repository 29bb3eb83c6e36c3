"""Matrix products through torch's private operators, and without them."""

import pytest
import torch
from torch.nn import functional as F

from dnrcli.core import products


def result_and_gradients(linear, rows):
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, rows, 12), (7, 12), (7,)]
    x, weight, bias = (torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes)
    result = linear(x, weight, bias)
    return [result, *torch.autograd.grad(result.square().mean(), [x, weight, bias])]


@pytest.mark.parametrize("rows", [3, 40, 101])  # too few for oneDNN, unpadded, padded
def test_products_and_their_gradients_are_torchs(rows):
    torch.testing.assert_close(result_and_gradients(products.linear, rows), result_and_gradients(F.linear, rows))
    x = torch.randn(2, rows, 12)
    weight = torch.randn(7, 12)
    torch.testing.assert_close(products.fixed_linear(weight)(x), F.linear(x, weight))


@pytest.mark.parametrize("version", ["2.13.99", "99.0.0+cpu", "2.13.0.dev20260101", "2.13.0a0+git1234567"])
def test_an_untested_torch_gets_no_private_call(monkeypatch, version):
    monkeypatch.setattr(products, "USES_ONE_DNN", products.can_use_one_dnn(version))
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    torch.testing.assert_close(result_and_gradients(products.linear, 40), result_and_gradients(F.linear, 40))
    assert products.fixed_linear(torch.ones(7, 12))(torch.ones(40, 12)).eq(12).all()
