"""From what a user passes as `lm` or `reader` to a dspy.LM."""

import hashlib
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import dspy

from featopt.engines.base import Engine, has_local_extra
from featopt.engines.replicas import SEPARATOR, Replicas
from featopt.engines.server import ServerEngine
from featopt.engines.trust import allow, is_url, servers_in
from featopt.engines.vllm import PREFIX, VLLM, parse_flags
from featopt.errors import InputError, ModelError
from featopt.runtime.concurrency import ConcurrencyLimit

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import EntailmentModel

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

ModelSource: TypeAlias = "str | os.PathLike[str] | Sequence[str] | VLLM | dspy.BaseLM"

_PROVIDERS = (
    "anthropic/", "azure/", "bedrock/", "gemini/", "groq/", "hosted_vllm/", "ollama/",
    "ollama_chat/", "openai/", "openrouter/", "together_ai/", "vertex_ai/", "vllm/", "xai/",
)  # fmt: skip

_MAX_GROWTH, _MAX_GROWTH_IN_BATCHES = 8, 64
_MIN_IN_BATCHES = 8

# A model named twice is loaded once: two copies may not fit in memory.
_loaded: "weakref.WeakValueDictionary[tuple[str, str | None], Engine | EntailmentModel]" = (
    weakref.WeakValueDictionary()
)


def connect(source: "ModelSource | None" = None) -> dspy.BaseLM:
    """Return a dspy.LM for any value that `optimize` takes as `lm`.

    A server is looked up at once. Weights load, and vLLM starts, at the first request.
    """
    if source is None:
        source = dspy.settings.lm or DEFAULT_MODEL
    if isinstance(source, dspy.BaseLM):
        return source
    if isinstance(source := as_one(source), str | os.PathLike):
        source = _engine_named(os.fspath(source).strip())
    if not isinstance(source, Engine):
        raise InputError(
            "A model is a name, a folder, a server's URL, a featopt.VLLM or a dspy.LM, "
            f"but got {type(source).__name__}."
        )
    if isinstance(source, VLLM):
        source.interpreter()
    # DSPy's cache would share replies between two servers with one model name. The prefix stops
    # DSPy from taking a local model for a provider's.
    return dspy.LM(f"featopt/{source.name}:chat", engine=source, cache=False)


def as_one(source: "ModelSource") -> "ModelSource":
    """A list of replicas, as the one string that names them all."""
    if not isinstance(source, list | tuple):
        return source
    if not source or not all(isinstance(each, str) and is_url(each) for each in source):
        raise InputError("A list of models must hold the URLs of servers, one for each replica.")
    return SEPARATOR.join(source)


def with_vllm_flags(flags: str | None, *names: str | None) -> list["ModelSource | None"]:
    """The models of these names, with the flags given to those that are managed servers."""
    if flags is None:
        return list(names)
    managed = {
        x: x.strip().removeprefix(PREFIX) for x in names if x and x.strip().startswith(PREFIX)
    }
    if not managed:
        raise InputError("--vllm-flags needs a model that is named vllm:MODEL.")
    servers = {name: VLLM(model, **parse_flags(flags)) for name, model in managed.items()}
    return [servers.get(name or "", name) for name in names]


def is_name(source: "ModelSource | None") -> bool:
    """Whether featopt opens this model, as against being handed an object that the user owns."""
    return not isinstance(source, Engine | dspy.BaseLM)


def engine_of(lm: dspy.BaseLM) -> Engine | None:
    """The featopt engine behind `lm`; None for a user's own LM."""
    return lm.engine if isinstance(lm.engine, Engine) else None


def name_of(lm: dspy.BaseLM) -> str:
    return engine.name if (engine := engine_of(lm)) else lm.model


def concurrency_of(lm: dspy.BaseLM) -> int:
    return engine.concurrency if (engine := engine_of(lm)) else dspy.settings.num_threads


def concurrency_limit_for(lm: dspy.BaseLM, batched: bool = False) -> ConcurrencyLimit:
    """A server's follows its speed. A thread for each request bounds how many can go singly."""
    size = concurrency_of(lm)
    if not is_served(lm):
        return ConcurrencyLimit(size)
    if batched:
        return ConcurrencyLimit(size, _MIN_IN_BATCHES, size * _MAX_GROWTH_IN_BATCHES)
    # Single replies differ in length, so a slow one is no proof of a queue.
    return ConcurrencyLimit(size, size, size * _MAX_GROWTH)


def is_served(lm: dspy.BaseLM) -> bool:
    """Whether featopt itself talks to its server."""
    return bool((engine := engine_of(lm)) and not engine.is_in_process)


def is_dated(lm: dspy.BaseLM) -> bool:
    return engine.is_dated() if (engine := engine_of(lm)) else False


def identity_of(lm: dspy.BaseLM) -> dict[str, Any] | None:
    """All that is known to change `lm`'s replies; None if it cannot be told from other models."""
    if engine := engine_of(lm):
        return engine.identity
    if model_id := getattr(lm, "model_id", None):
        return {"model": lm.model, "model_id": model_id}
    if not isinstance(lm.engine, str):
        return None
    address = lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    # Hashed, because it is saved with the result and may hold a password.
    return {"model": lm.model, "address": hashlib.sha256(str(address).encode()).hexdigest()[:16]}


def entailment_model(name: str, fitted_dtype: str | None = None) -> "EntailmentModel | None":
    """The model of this name, if it is one that judges entailment. It keeps the dtype that a
    result was fitted in, if this machine runs that well."""
    model = None if is_url(name) else _open(name.strip(), fitted_dtype)
    return None if isinstance(model, Engine) else model


def _engine_named(name: str) -> Engine:
    if addresses := servers_in(name):
        allow(name)  # whatever opens a stored address checks it first
        return Replicas(addresses) if addresses[1:] else ServerEngine(addresses[0])
    if not isinstance(model := _open(name), Engine):
        raise InputError(f"{name} judges entailment and cannot write. It can only be the reader.")
    return model


def _open(name: str, fitted_dtype: str | None = None) -> "Engine | EntailmentModel":
    if (model := _loaded.get((name, None))) is None:
        managed = name.startswith(PREFIX)
        model = _loaded[name, None] = (
            VLLM(name.removeprefix(PREFIX)) if managed else _embedded(name)
        )
    if isinstance(model, Engine) or fitted_dtype in (None, model.identity["dtype"]):
        return model
    as_fitted = _embedded(name, fitted_dtype)
    if as_fitted.identity == model.identity:
        return model
    return _loaded.setdefault((name, fitted_dtype), as_fitted)


def _embedded(name: str, fitted_dtype: str | None = None) -> "Engine | EntailmentModel":
    if not Path(name).expanduser().is_dir():
        if name.startswith(_PROVIDERS) and not name.startswith("openai/gpt-oss"):
            raise InputError(
                f"{name!r} names a provider's model. featopt sends text only where you tell it "
                f"to: pass lm=dspy.LM({name!r}), or a server's URL such as http://host:8000/v1."
            )
        if ":" in name:
            raise InputError(
                f"{name!r} is no model name or folder. A server's URL starts with http://, "
                "and a managed server is named vllm:MODEL."
            )
    if not has_local_extra():
        raise ModelError(
            f"Running {name} in this process needs featopt's `local` extra: in a checkout, "
            'pip install ".[local]". Or name a server, such as http://host:8000/v1, as the lm.'
        )
    from featopt.engines.embedded.checkpoint import Checkpoint
    from featopt.engines.embedded.encoders import EntailmentModel
    from featopt.engines.embedded.engine import EmbeddedEngine

    checkpoint = Checkpoint(name, fitted_dtype=fitted_dtype)
    return (EntailmentModel if checkpoint.judges_entailment else EmbeddedEngine)(checkpoint)
