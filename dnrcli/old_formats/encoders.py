"""How models from dnr 0.1 and 0.2 describe their sentence encoder. Those releases wrote formats 1 and 2."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FixedModules:
    """The steps that follow the transformer, as an older model was trained with them.

    Those releases chose the steps themselves, and not always as sentence-transformers does. An older model keeps its
    steps, and so it keeps its scores. The defaults are format 1's: the mean of the tokens, and nothing more.
    """

    pooling: list[str] = field(default_factory=lambda: ["mean"])  # several results are joined end to end
    dense: list[str] = field(default_factory=list)  # the folders of the dense layers after the pooling
    pools_prompt: bool = True  # whether the pooling includes the prompt's tokens
    lower_case: bool = False


def upgraded_encoder(name: str, stored: dict[str, Any] | None) -> dict[str, Any]:
    """The contents of `encoder.json` with today's keys. `stored` is None for format 1, which has no such file.

    "fixed_modules" holds the fields of `FixedModules`, so an empty one means the defaults. Format 2 had those fields
    at the top level.
    """
    if stored is None:
        return {"name": name, "document_prompt": "", "query_prompt": "", "fixed_modules": {}}
    if "fixed_modules" in stored:  # it is in today's form already
        return stored
    module_keys = ("pooling", "dense", "pools_prompt", "lower_case")
    upgraded = {key: value for key, value in stored.items() if key not in module_keys}
    upgraded["fixed_modules"] = {key: stored[key] for key in module_keys}
    return upgraded
