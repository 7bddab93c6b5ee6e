"""The models of one run, by role."""

from dataclasses import dataclass, replace

import dspy

from featopt.engines.base import Engine
from featopt.engines.connect import ModelSource, connect, engine_of, name_of
from featopt.errors import InputError
from featopt.readers.base import Reader
from featopt.readers.choose import open_default_reader, open_reader
from featopt.readers.entailment import EntailmentReader
from featopt.search.base import Method


@dataclass(frozen=True)
class Lineup:
    lms: dict[str, dspy.BaseLM]
    reader: Reader
    owned: list[Engine | Reader]  # opened from a name, and not by the user

    @property
    def names(self) -> dict[str, str]:
        names = {role: name_of(lm) for role, lm in self.lms.items()}
        return names | {"reader": self.reader.record.model}

    @property
    def on_cpu(self) -> bool:
        engines = filter(None, map(engine_of, self.lms.values()))
        return self.reader.on_cpu or any(engine.on_cpu for engine in engines)

    def with_windows(self, windows: int) -> "Lineup":
        if not isinstance(self.reader, EntailmentReader):
            return self
        return replace(self, reader=self.reader.with_windows(windows))

    def close(self) -> None:
        for model in self.owned:
            model.close()


def line_up(
    method: Method, lm: "ModelSource | None", reader: "ModelSource | None", notes: list[str]
) -> Lineup:
    """Look every model up, so that a wrong name or address fails before any work is done."""
    if lm is None:
        lm = dspy.settings.lm
    sources = {role: getattr(method, f"{role}_lm") or lm for role in method.roles}
    connected = {source: connect(source) for source in dict.fromkeys(sources.values())}
    if reader is None:
        reader = lm
    if reader is None and method.reading == "probabilities":
        opened = open_default_reader(notes)
    else:
        opened = open_reader(reader, method.reading, notes)
    if method.needs_chat_reader and isinstance(opened, EntailmentReader):
        raise InputError(
            f"{opened.record.model} judges entailment, and {method.name} needs a chat model as "
            "the reader of its rubrics."
        )
    owned: list[Engine | Reader] = [
        each.engine for source, each in connected.items() if _is_name(source)
    ]
    return Lineup(
        lms={role: connected[source] for role, source in sources.items()},
        reader=opened,
        owned=[*owned, opened] if _is_name(reader) else owned,
    )


def _is_name(source: "ModelSource | None") -> bool:
    return not isinstance(source, Engine | dspy.BaseLM)
