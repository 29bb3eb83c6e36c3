"""A pretrained sentence encoder in memory: texts to tokens, and tokens to vectors."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.core.products import fixed_linear, linear
from dnrcli.core.ragged import Ragged, spans
from dnrcli.errors import InputError
from dnrcli.text import pretrained
from dnrcli.text.encoder_spec import EncoderSpec

_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32_768}
_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class SentenceModel:
    """Its weights are frozen and in float32. `dtype` is that of its products."""

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        model, self.tokenizer = pretrained.load(spec.name, "AutoModel", "AutoTokenizer", revision=spec.revision)
        self.spec = spec
        self.device = device
        self.dtype = torch.float32
        self.model = (
            (model.get_encoder() if model.config.is_encoder_decoder else model).to(device).requires_grad_(False)
        )
        self.dense = nn.Sequential(*(self._dense(folder) for folder in spec.dense)).to(device).requires_grad_(False)
        self._frozen: dict[tuple[nn.Module, torch.dtype], Callable[[Tensor], Tensor]] = {}
        for layer in self.model.modules():
            if type(layer) is nn.Linear:
                layer.forward = partial(self._linear, layer)  # type: ignore[method-assign]

    def _linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        def weights() -> tuple[Tensor, Tensor | None]:
            return layer.weight.to(self.dtype), None if layer.bias is None else layer.bias.to(self.dtype)

        if layer.weight.requires_grad or x.requires_grad:
            return linear(x.to(self.dtype), *weights())
        if (layer, self.dtype) not in self._frozen:
            self._frozen[layer, self.dtype] = fixed_linear(*weights())
        return self._frozen[layer, self.dtype](x.to(self.dtype))

    def _dense(self, folder: str) -> nn.Module:
        config = self.spec.json(f"{folder}/config.json")
        weights = self.spec.file(f"{folder}/model.safetensors")
        activation = _ACTIVATIONS.get(config.get("activation_function", "Tanh").rpartition(".")[2])
        if not (weights and activation) or config.get("use_residual"):
            raise InputError(f"{self.spec.name}: {folder} is not a plain dense layer with safetensors weights.")
        stored = safetensors.torch.load_file(weights)
        layer = nn.Linear(config["in_features"], config["out_features"], "linear.bias" in stored)
        layer.load_state_dict({name.removeprefix("linear."): value for name, value in stored.items()})
        return nn.Sequential(layer, activation())

    def top_layers(self, count: int) -> nn.ModuleList:
        """The last `count` blocks of the transformer, or all if it has fewer."""
        depth = self.model.config.num_hidden_layers
        for part in self.model.modules():
            if isinstance(part, nn.ModuleList) and len(part) == depth:
                return nn.ModuleList(part[-count:])
        raise InputError(f"{self.spec.name} has no list of layers, so it cannot be fine-tuned.")

    def tokens(self, texts: Sequence[str], prompt: str, most: int) -> Ragged:
        texts = [(prompt + text).lower() if self.spec.lower_case else prompt + text for text in texts]
        rows = self.tokenizer(texts, truncation=True, max_length=most, return_attention_mask=False)["input_ids"]
        return Ragged.from_lists([row or [0] for row in rows])

    def unpooled(self, prompt: str) -> int:
        """How many tokens at the start of each text the pooling leaves out."""
        if self.spec.pools_prompt or not prompt:
            return 0
        own = self.tokens([prompt], "", self.spec.max_tokens).values
        return len(own) - int(own[-1] in self.tokenizer.all_special_ids)

    def by_length(self, tokens: Ragged) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Rows, and their tokens as a matrix. Texts of one length need no padding."""
        for length in np.unique(tokens.lengths):
            alike = np.flatnonzero(tokens.lengths == length)
            for span in spans(tokens.lengths[alike], _TOKENS_AT_ONCE[self.device.type]):
                ids = tokens.take(alike[span]).values.reshape(-1, length)
                yield alike[span], torch.from_numpy(ids).to(self.device, torch.int64)

    def vectors(self, ids: Tensor, mask: Tensor | None = None, unpooled: int = 0) -> Tensor:
        """[texts, width] of length 1. `mask` marks the tokens before each text's padding."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        place = torch.arange(ids.shape[1], device=ids.device).expand(ids.shape)
        last = (torch.full_like(ids[:, :1], ids.shape[1]) if mask is None else mask.sum(1, keepdim=True)) - 1
        first = last.clamp(max=unpooled)
        counted = (place >= first) & (place <= last)

        def weighted(weights: Tensor, power: float = 1.0) -> Tensor:
            return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True).clamp(min=1) ** power

        poolings = {
            "cls": lambda: weighted(place == first),
            "lasttoken": lambda: weighted(place == last),
            "mean": lambda: weighted(counted),
            "mean_sqrt_len_tokens": lambda: weighted(counted, 0.5),
            "weightedmean": lambda: weighted(counted * (place + 1)),
            "max": lambda: states.masked_fill(~counted[..., None], -1e9).amax(1),
        }
        if unknown := set(self.spec.pooling) - poolings.keys():
            raise InputError(f"{self.spec.name} pools by {unknown.pop()}, which dnr does not know.")
        return F.normalize(self.dense(torch.cat([poolings[mode]() for mode in self.spec.pooling], 1)))
