"""A Hugging Face model by name or folder: its small files at once, its weights on request."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers.utils import logging as transformers_logging

from featopt.engines.embedded.hardware import (
    Hardware,
    detect_hardware,
    explaining_lack_of_memory,
    has_room_on_gpu,
)
from featopt.engines.embedded.int8 import quantize
from featopt.engines.model_files import full_name, revision_of
from featopt.errors import ModelError
from featopt.runtime import progress

_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spm.model", "tokenizer.model")


class Checkpoint:
    def __init__(
        self, name: str, dtype: str | None = None, fitted_dtype: str | None = None
    ) -> None:
        self.name = full_name(name)
        with self._loading():
            self.config = self._open(transformers.AutoConfig)
            # Some models ask for replies to be tidied, which changes them or prints a warning.
            self.tokenizer = self._open(
                transformers.AutoTokenizer, clean_up_tokenization_spaces=False
            )
            revision = revision_of(self.name)
        self.label_places = {x.lower(): place for place, x in self.config.id2label.items()}
        self.judges_entailment = "entailment" in self.label_places
        self.hardware = self._hardware(dtype, fitted_dtype)
        self.identity = {"model": self.name, "revision": revision, "dtype": self.hardware.dtype}

    @property
    def gpu_bytes(self) -> int:
        """What its weights take on a GPU that a server may share."""
        if self.hardware.device != "cuda":
            return 0
        return self._n_parameters * self.hardware.float_type.itemsize

    def load(
        self, auto_class: Any, rebuild: Callable[[Any], Any] = lambda model: model, **options: Any
    ) -> Any:
        """`rebuild` gets the model while its weights are still floats."""
        device, dtype = self.hardware.device, self.hardware.dtype
        progress.say(f"Loading {self.name} on {device} in {dtype}.")
        with progress.making_room(), self._loading(), explaining_lack_of_memory(self.name):
            # int8 converts layer by layer, from the stored type, to keep the peak of memory low.
            load_as = "auto" if dtype == "int8" else self.hardware.float_type
            model = rebuild(self._open(auto_class, dtype=load_as, **options).to(device)).eval()
        if self.hardware.is_int8:
            quantize(model, self.hardware.float_type)
        return model

    def _hardware(self, dtype: str | None, fitted_dtype: str | None) -> Hardware:
        """An encoder is small enough to run on the CPU when the GPU is taken."""
        detect = partial(
            detect_hardware, dtype, for_entailment=self.judges_entailment, fitted_dtype=fitted_dtype
        )
        best = detect()
        if best.device != "cuda" or self.tokenizer.chat_template:
            return best
        if has_room_on_gpu(self._n_parameters * best.float_type.itemsize):
            return best
        warnings.warn(
            f"The GPU has no room for {self.name}, which runs on the CPU and far more slowly. If "
            "vLLM holds the GPU, start it with a lower --gpu-memory-utilization.",
            stacklevel=1,
        )
        return detect(use_gpu=False)

    @cached_property
    def _n_parameters(self) -> int:
        """Counted without the weights, which may not have been downloaded."""
        with torch.device("meta"), self._loading():
            return transformers.AutoModel.from_config(self.config).num_parameters()

    def _open(self, auto_class: Any, **options: Any) -> Any:
        """Once a model is on disk the hub hears nothing more, and its version stays the same."""
        if Path(self.name).is_dir() or _is_downloaded(self.name):
            with suppress(OSError):  # the download was cut short
                return auto_class.from_pretrained(self.name, local_files_only=True, **options)
        return auto_class.from_pretrained(self.name, **options)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        verbosity = transformers_logging.get_verbosity()
        transformers_logging.set_verbosity_error()
        # This hides the bar for loading weights, and leaves the hub's bar for downloading them.
        hook = transformers_logging.set_tqdm_hook(
            lambda bar, args, options: bar(*args, **options | {"disable": True})
        )
        try:
            yield
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(f"Cannot load the model {self.name!r}: {reason}") from error
        finally:
            transformers_logging.set_verbosity(verbosity)
            transformers_logging.set_tqdm_hook(hook)


def _is_downloaded(name: str) -> bool:
    # Without its files a tokenizer may still open, with no vocabulary or as another kind.
    has_settings = try_to_load_from_cache(name, "tokenizer_config.json") is not None  # or has none
    return has_settings and all(
        any(isinstance(try_to_load_from_cache(name, file), str) for file in files)
        for files in (_WEIGHT_FILES, _VOCABULARY_FILES)
    )
