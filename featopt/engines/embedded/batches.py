"""Runs an encoder over texts of like length together, so that little padding is computed."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from featopt.engines.embedded.attention import without_cudnn_attention

Encoded = Mapping[str, Sequence[Sequence[int]]]  # a tokenizer's output, not padded
Batch = dict[str, torch.Tensor]

# For floats of two bytes. A CPU is fastest while a batch stays in its cache. A GPU gains little
# from more, and this many fit the room that is left beside a server.
_TOKENS = {"cpu": 1024, "mps": 16_384, "cuda": 16_384}
_MAX_PADDING = 0.2  # of a row, on a CPU


class Batches:
    """A batch is halved for good when the device runs out of memory."""

    def __init__(self, device: str, pad_token: int, float_bytes: int = 2) -> None:
        self._device, self._pad_token = device, pad_token
        self.tokens = _TOKENS[device] * 2 // float_bytes

    @without_cudnn_attention()
    def run(self, encoded: Encoded, model: Callable[[Batch], torch.Tensor]) -> torch.Tensor:
        """The model's output for each row, in the order of `encoded`."""
        lengths = np.array([len(tokens) for tokens in encoded["input_ids"]])
        longest_first = np.argsort(-lengths, kind="stable")
        outputs, start = [], 0
        while start < len(lengths):
            room = max(1, self.tokens // lengths[longest_first[start]])
            rows = longest_first[start : start + room]
            if self._device == "cpu":  # where a quarter of a batch is nearly as fast by the token
                n_alike = np.sum(lengths[rows] >= (1 - _MAX_PADDING) * lengths[rows[0]])
                rows = rows[: max(n_alike, room // 4)]
            try:
                outputs.append(model(self._padded(encoded, rows, lengths[rows])))
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise
                self.tokens = len(rows) * lengths[rows[0]] // 2
                continue
            start += len(rows)
        return torch.cat(outputs)[np.argsort(longest_first)]

    def _padded(self, encoded: Encoded, rows: np.ndarray, lengths: np.ndarray) -> Batch:
        is_token = np.arange(lengths[0]) < lengths[:, None]
        batch = {"attention_mask": is_token.astype(np.int64)}
        for name in encoded.keys() - batch.keys():
            batch[name] = np.full(is_token.shape, self._pad_token if name == "input_ids" else 0)
            batch[name][is_token] = [token for row in rows for token in encoded[name][row]]
        return {name: torch.from_numpy(part).to(self._device) for name, part in batch.items()}
