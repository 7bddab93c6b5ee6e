"""DeBERTa's classifier, less the work that inference does not need. Its logits are the same.

Stock, every layer projects all 512 relative positions for every batch, which for a tweet is half of
its work, and the last layer computes tokens that nothing reads.
"""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.models.deberta_v2 import modeling_deberta_v2 as stock

_MINIATURE = {
    "vocab_size": 50,
    "embedding_size": 16,
    "hidden_size": 16,
    "pooler_hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "attention_head_size": 8,
    "initializer_range": 0.5,  # large enough for every term to count
}


def leaner(model: Any) -> Any:
    """Any other architecture is returned as it is."""
    config = model.config
    is_v3 = (
        config.model_type == "deberta-v2"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and set(getattr(config, "pos_att_type", None) or ()) == {"c2p", "p2c"}
        and getattr(config, "position_buckets", 0) > 0
        and not getattr(config, "conv_kernel_size", 0)
    )
    return LeanDeberta(model) if is_v3 and _passes_self_check(model) else model


def _passes_self_check(model: Any) -> bool:
    """It leans on transformers' private parts. So both run a miniature of the model, in floats."""
    config = copy.deepcopy(model.config)
    config.update(_MINIATURE)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        # Long enough to reach the distances that share a bucket.
        tokens = torch.randint(1, config.vocab_size, (2, config.position_buckets))
        mask = torch.ones_like(tokens)
        mask[1, 5:] = 0
        try:
            miniature = type(model)(config).float().eval()
            expected = miniature(input_ids=tokens, attention_mask=mask).logits
            if torch.allclose(
                LeanDeberta(miniature).eval()(tokens, mask).logits, expected, atol=1e-3
            ):
                return True
            problem = "other logits"
        except Exception as error:
            problem = repr(error)
    warnings.warn(
        f"featopt's faster DeBERTa does not work with this transformers ({problem}), so the stock "
        "model runs.",
        stacklevel=1,
    )
    return False


class LeanDeberta(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        encoder = model.deberta.encoder
        self.config, self.embeddings = model.config, model.deberta.embeddings
        self.pooler, self.classifier = model.pooler, model.classifier
        self._buckets = model.config.position_buckets
        self._farthest = encoder.max_relative_positions
        with torch.no_grad():
            positions = encoder.get_rel_embedding()
            self.layers = nn.ModuleList(_Layer(layer, positions) for layer in encoder.layer)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> SequenceClassifierOutput:
        states = self.embeddings(input_ids, token_type_ids, mask=attention_mask)
        length = input_ids.shape[1]
        distances = torch.arange(1 - length, length, device=states.device)
        buckets = stock.make_log_bucket_position(distances, self._buckets, self._farthest).long()
        buckets = (buckets + self._buckets).clamp(0, 2 * self._buckets - 1)
        padding = torch.zeros_like(attention_mask, dtype=states.dtype)[:, None, None]
        padding.masked_fill_(attention_mask[:, None, None] == 0, -torch.inf)
        for number, layer in enumerate(self.layers, start=1):
            states = layer(states, buckets, padding, 1 if number == len(self.layers) else length)
        return SequenceClassifierOutput(logits=self.classifier(self.pooler(states)))


class _Layer(nn.Module):
    position_keys: Tensor
    position_queries: Tensor

    def __init__(self, layer: Any, positions: Tensor) -> None:
        super().__init__()
        attention = layer.attention.self
        self._heads = attention.num_attention_heads
        self._scale = (3 * attention.attention_head_size) ** -0.5
        parts = (attention.query_proj, attention.key_proj, attention.value_proj)
        self.project = nn.Linear(parts[0].in_features, 3 * parts[0].out_features, device="meta")
        self.project.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        self.project.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        for name, part in (("position_queries", parts[0]), ("position_keys", parts[1])):
            by_head = part(positions).unflatten(1, (self._heads, -1)).transpose(0, 1)
            self.register_buffer(name, by_head.contiguous() * self._scale)
        self.merge = layer.attention.output
        self.widen = layer.intermediate
        self.narrow = layer.output

    def forward(self, states: Tensor, buckets: Tensor, padding: Tensor, wanted: int) -> Tensor:
        """The new states of the first `wanted` tokens."""
        projected = self.project(states).unflatten(2, (3, self._heads, -1))
        queries, keys, values = projected.unbind(2)
        bias = (
            padding + _by_distance(queries, self.position_keys[:, buckets.flip(0)])[:, :, :wanted]
        )
        bias += _by_distance(keys, self.position_queries[:, buckets]).mT[:, :, :wanted]
        queries, keys, values = (x.transpose(1, 2) for x in (queries[:, :wanted], keys, values))
        if states.is_cpu:  # where the fused kernel is two to three times as slow on short texts
            scores = bias.add_(queries @ keys.mT, alpha=self._scale)
            attended = scores.softmax(-1, dtype=torch.float32).to(values.dtype) @ values
        else:
            attended = nn.functional.scaled_dot_product_attention(
                queries, keys, values, bias, scale=self._scale
            )
        states = self.merge(attended.transpose(1, 2).flatten(2), states[:, :wanted])
        return self.narrow(self.widen(states), states)


def _by_distance(tokens: Tensor, positions: Tensor) -> Tensor:
    """Entry (row, head, i, j) is token i times the position that lies j - i from the middle."""
    rows, length, heads, _ = tokens.shape
    scores = tokens.flatten(0, 1).transpose(0, 1) @ positions.mT
    width = scores.shape[2]
    # Each token's window starts one place earlier than the last one's, so a stride selects it.
    strides = (length * width, rows * length * width, width - 1, 1)
    return scores.as_strided((rows, heads, length, length), strides, length - 1)
