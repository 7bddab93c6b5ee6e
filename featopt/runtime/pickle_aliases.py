"""Lets a pickle find a class under the name that its module had when the pickle was made."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "featopt.budget": "featopt.runtime.budget",
    "featopt.cost": "featopt.runtime.cost",
    "featopt.pipeline.estimate": "featopt.forecast",
    "featopt.hybrid": "featopt.fitted.hybrid",
    "featopt.store.run_folder": "featopt.fitted.record",
    "featopt.search.pooled.settings": "featopt.search.pooled.method",
    "featopt.search.autoqual.settings": "featopt.search.autoqual.method",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED[module.__name__])
