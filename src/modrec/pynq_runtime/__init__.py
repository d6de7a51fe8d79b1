"""The board side: loads a bundle, moves frames and times them. Needs only NumPy and pynq."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modrec.pynq_runtime.classifier import Classifier
    from modrec.pynq_runtime.head import Head
    from modrec.pynq_runtime.switching import Switching

__all__ = ["Classifier", "Head", "Switching"]


def __getattr__(name: str) -> Any:
    # On request only: the machine that finishes a bundle's bitstream may have no NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
