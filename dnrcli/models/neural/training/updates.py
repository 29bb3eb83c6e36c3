"""One update of a network's weights: forward, backward and the optimisers. Nothing in it reads a value back."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dnrcli.machine import has_bfloat16
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers import LargeProduct
from dnrcli.models.neural.layers.pretrained import FineTuned
from dnrcli.models.neural.layers.tables import Users
from dnrcli.models.neural.network import Network
from dnrcli.models.neural.training.collate import Collator, Layout, Parcel
from dnrcli.models.neural.training.processes import ProcessGroup

_LARGE_TABLE = 2**23  # numbers; above this, dense Adam's pass over a user table outweighs the rest of a step
_ROW_RATE = 10  # times Adam's rate, whose momentum moves a rarely seen row for about that many steps


class RowAdagrad:
    """Updates only the rows that a batch looked up, and keeps one number of state for each row.

    A large table is held in bfloat16, since training keeps its best version too. Updates far outweigh the rounding.
    """

    def __init__(self, table: Users, rate: float, processes: ProcessGroup) -> None:
        self.table = table
        self.rate = rate
        self.processes = processes
        self.squares = table.weight.new_zeros(len(table.weight))
        if table.weight.numel() > _LARGE_TABLE:
            table.bfloat16()
        table.looked_up = []
        table.weight.requires_grad = False

    @torch.no_grad()
    def step(self) -> None:
        noted = self.table.looked_up or []
        self.table.looked_up = []
        used = [(index.flatten(), rows.grad.flatten(0, -2)) for index, rows in noted if rows.grad is not None]
        if not used:
            return
        index, grad = (self.processes.joined(torch.cat(part)) for part in zip(*used, strict=True))
        grad = grad * (index > 0)[:, None]
        self.squares.index_add_(0, index, grad.square().mean(1))
        change = grad / (self.squares[index, None].sqrt() + 1e-8)
        self.table.weight.index_add_(0, index, change.to(self.table.weight.dtype), alpha=-self.rate)


class Updater:
    def __init__(self, network: Network, settings: Any, processes: ProcessGroup) -> None:
        self.network = network
        self.settings = settings
        self.processes = processes
        native = settings.precision == "auto" and has_bfloat16(network.device)
        self.by_rows: dict[str, RowAdagrad] = {}
        self.tuned: list[Tensor] = []  # a pretrained encoder's weights
        for name, layer in network.named_modules():
            if isinstance(layer, LargeProduct):
                layer.in_bfloat16 = native or settings.precision == "bfloat16"
            if isinstance(layer, FineTuned):
                self.tuned += layer.top.parameters()
            if isinstance(layer, Users):
                large = layer.weight.numel() > _LARGE_TABLE
                if large if settings.sparse_users is None else settings.sparse_users:
                    self.by_rows[name] = RowAdagrad(layer, _ROW_RATE * settings.learning_rate, processes)
        self.weights = [weight for weight in network.parameters() if weight.requires_grad and weight.numel()]
        own = [weight for weight in self.weights if not any(weight is other for other in self.tuned)]
        groups = [{"params": weights} for weights in (own, self.tuned) if weights]
        self.capturable = settings.capture and network.device.type == "cuda" and processes.size == 1 and not self.tuned
        self.adam = torch.optim.Adam(groups, settings.learning_rate, fused=True, capturable=self.capturable)
        processes.share_first([*network.parameters(), *network.buffers()])

    def update(self, batch: Batch, weight: float, step: int) -> Tensor:
        """Gives the batch's loss, which is `weight` times the sum over its samples."""
        self.adam.zero_grad()
        loss = self.network.losses(batch).sum() * weight
        loss.backward()
        self.processes.add_gradients(self.weights)
        if self.tuned:
            warmth = min(1.0, (step + 1) / (self.settings.warm_up + 1))
            self.adam.param_groups[-1]["lr"] = warmth * self.settings.encoder_rate
            torch.nn.utils.clip_grad_norm_(self.tuned, self.settings.clip)
        self.adam.step()
        for rows in self.by_rows.values():
            rows.step()
        return loss.detach()


@dataclass(frozen=True)
class _CapturedUpdate:
    graph: torch.cuda.CUDAGraph
    buffer: Tensor  # from which it reads its parcel
    loss: Tensor

    def replay(self, parcel: Parcel) -> Tensor:
        self.buffer.copy_(parcel.buffer, non_blocking=True)
        self.graph.replay()
        return self.loss.clone()


class PaddedUpdater:
    """Updates from padded batches. If the updater allows it, each shape's update is captured once and then replayed."""

    def __init__(self, updater: Updater, collator: Collator) -> None:
        self.updater = updater
        self.collator = collator
        self.captured: dict[tuple[Layout, float], _CapturedUpdate] = {}  # a graph holds the loss's weight too
        if updater.capturable:
            self._pool = torch.cuda.graph_pool_handle()
            self._side_stream = torch.cuda.Stream()

    def update(self, batch: Batch, weight: float, step: int) -> Tensor:
        parcel = self.collator.pack(batch)
        if captured := self.captured.get((parcel.layout, weight)):
            return captured.replay(parcel)
        sent = self.collator.send(parcel)

        def run() -> Tensor:
            return self.updater.update(self.collator.unpack(sent), weight, step)

        if not self.updater.capturable:
            return run()
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):  # this run makes Adam's state and the libraries' work space
            loss = run()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._side_stream):  # waits for that run, and itself runs nothing
            self.captured[parcel.layout, weight] = _CapturedUpdate(graph, sent.buffer, run())
        return loss
