"""Spares DeBERTa the relative positions that a short batch cannot have. Its outputs are the same.

Stock, every layer projects and scores all 512 distances, which for a tweet is half of its work.
"""

from typing import Any


def skip_unused_distances(model: Any) -> None:
    if model.config.model_type != "deberta-v2":
        return
    for module in model.modules():
        if hasattr(module, "pos_ebd_size"):
            module.register_forward_pre_hook(_narrow, with_kwargs=True)


def _narrow(attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    table = kwargs["rel_embeddings"]
    middle = len(table) // 2
    attention.pos_ebd_size = span = min(middle, args[0].shape[1])
    return args, kwargs | {"rel_embeddings": table[middle - span : middle + span]}
