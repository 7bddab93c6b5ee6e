"""A small encoder that learns to give several numbers for a text in one pass."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import tokenizers
import torch
import transformers

from featopt.engines.embedded.batches import Batch, Batches
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.encoders import mean_state
from featopt.engines.embedded.hardware import (
    detect_hardware,
    explaining_lack_of_memory,
    has_room_on_gpu,
)
from featopt.engines.embedded.int8 import quantize
from featopt.errors import InputError, ModelError
from featopt.runtime import progress

_FILES = ("config.json", "tokenizer.json")  # stored beside the weights, as bytes
_MAX_TOKENS = 510
_TEXTS_AT_ONCE = 2048
_BATCH_ROWS = 32
_BATCHES_SORTED_TOGETHER = 16
_RATE = 3e-4
_WARM_UP = 0.06


class _Network(torch.nn.Module):
    def __init__(self, encoder: Any, n_outputs: int) -> None:
        super().__init__()
        encoder.pooler = None
        self.encoder, self.head = encoder, torch.nn.Linear(encoder.config.hidden_size, n_outputs)

    def forward(self, batch: Batch) -> torch.Tensor:
        return mean_state(self.encoder, batch) @ self.head.weight.float().T + self.head.bias


class Student:
    """`stored` is what `train` returned. It holds the whole model, so nothing is downloaded."""

    @explaining_lack_of_memory("the distilled encoder")
    def __init__(self, stored: bytes) -> None:
        try:
            parts = safetensors.torch.load(stored)
            config, tokenizer = (x.numpy().tobytes().decode() for x in map(parts.pop, _FILES))
            settings = transformers.AutoConfig.for_model(**json.loads(config))
            with torch.random.fork_rng(devices=[]):
                encoder = transformers.AutoModel.from_config(settings, dtype=torch.float32)
                network = _Network(encoder, len(parts["head.bias"]))
            network.load_state_dict(parts)
        except (safetensors.SafetensorError, RuntimeError, KeyError, ValueError) as error:
            raise ModelError("The weights of the distilled encoder are damaged.") from error
        hardware = detect_hardware(use_gpu=has_room_on_gpu(len(stored)))
        self._network = network.to(hardware.device).eval()
        self._network.encoder.to(hardware.float_type)
        if hardware.is_int8:
            quantize(self._network.encoder, hardware.float_type)
        self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer)
        self._tokenizer.encode_special_tokens = True
        self._batches = Batches(hardware.device, settings.pad_token_id or 0)

    @explaining_lack_of_memory("the distilled encoder")
    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, int]:
        """A row for each text, and how many of the texts were too long to be read whole."""
        outputs, n_cut = [], 0
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            encoded = self._tokenizer.encode_batch_fast(texts[start : start + _TEXTS_AT_ONCE])
            n_cut += sum(bool(each.overflowing) for each in encoded)
            with torch.inference_mode():
                found = self._batches.run({"input_ids": [x.ids for x in encoded]}, self._network)
            outputs.append(found.cpu().double().numpy())
        return np.concatenate(outputs), n_cut


class Trainer:
    """Opens its model at once, so that a wrong name fails before any text is read."""

    def __init__(self, name: str, layers: int | None) -> None:
        checkpoint = Checkpoint(name, "float32")
        config, self._device = checkpoint.config, checkpoint.hardware.device
        if config.is_encoder_decoder:
            raise InputError(f"{name} also has a decoder. Name an encoder alone, such as a BERT.")
        if layers and layers > (depth := config.num_hidden_layers):
            raise InputError(f"{name} has {depth} layers, so `layers` cannot be {layers}.")
        self.layers = layers or config.num_hidden_layers
        cut: dict[str, Any] = {"num_hidden_layers": self.layers}
        if kinds := getattr(config, "layer_types", None):
            cut["layer_types"] = kinds[: self.layers]
        self._encoder = checkpoint.load(transformers.AutoModel, **cut)
        self._tokenizer = checkpoint.tokenizer.backend_tokenizer
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_padding()
        positions = getattr(config, "max_position_embeddings", _MAX_TOKENS)
        self._tokenizer.enable_truncation(
            min(_MAX_TOKENS, positions, checkpoint.tokenizer.model_max_length)
        )

    @explaining_lack_of_memory("the distilled encoder")
    def train(self, texts: Sequence[str], targets: np.ndarray, epochs: int, seed: int) -> bytes:
        """`targets` should be standardised. A NaN among them teaches nothing."""
        tokens = [each.ids for each in self._tokenizer.encode_batch_fast(texts)]
        truths = torch.tensor(targets, dtype=torch.float32, device=self._device)
        random = np.random.default_rng(seed)
        steps = [rows for _ in range(epochs) for rows in _shuffled_batches(tokens, random)]
        batches = Batches(self._device, self._encoder.config.pad_token_id or 0)
        with torch.random.fork_rng(devices=[]):
            network = _Network(self._encoder, targets.shape[1]).to(self._device)
        # With a head of zeros and dropout off, the seed alone fixes the outcome.
        for part in network.head.parameters():
            torch.nn.init.zeros_(part)
        optimizer = torch.optim.AdamW(network.parameters(), _RATE, fused=True)
        schedule = transformers.get_linear_schedule_with_warmup(
            optimizer, round(_WARM_UP * len(steps)), len(steps)
        )
        with progress.counter("Training the encoder", len(steps)) as advance:
            for rows in steps:
                outputs = batches.run({"input_ids": [tokens[row] for row in rows]}, network)
                errors = (outputs - truths[rows].nan_to_num()) * ~truths[rows].isnan()
                optimizer.zero_grad()
                errors.square().mean().backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimizer.step()
                schedule.step()
                advance()
        return self._stored(network)

    def _stored(self, network: _Network) -> bytes:
        parts = {name: part.cpu().half() for name, part in network.state_dict().items()}
        files = (self._encoder.config.to_json_string(), self._tokenizer.to_str())
        for name, content in zip(_FILES, files, strict=True):
            parts[name] = torch.frombuffer(bytearray(content.encode()), dtype=torch.uint8)
        return safetensors.torch.save(parts)


def _shuffled_batches(tokens: list[list[int]], random: np.random.Generator) -> list[list[int]]:
    """Each holds texts of like length, so that little padding is computed."""
    order, batches = random.permutation(len(tokens)).tolist(), []
    for start in range(0, len(order), span := _BATCH_ROWS * _BATCHES_SORTED_TOGETHER):
        rows = sorted(order[start : start + span], key=lambda row: len(tokens[row]))
        batches += [rows[at : at + _BATCH_ROWS] for at in range(0, len(rows), _BATCH_ROWS)]
    return [batches[at] for at in random.permutation(len(batches))]
