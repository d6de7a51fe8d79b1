"""Modulation recognition for radio and visible light, from PyTorch to an FPGA."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from modrec.classical.method import Method
    from modrec.emulator.model import Model

__version__ = "0.1.0"


def load(model: str | PathLike[str], *, threads: int | None = None) -> Model | Method:
    """Open a QONNX model on the bit-exact emulator, or any other saved method on the host.

    `threads` defaults to every core.
    """
    from modrec.emulator.model import Model
    from modrec.errors import HostOnlyError
    from modrec.intnet.modelfile import find_model, read_model

    try:
        file = read_model(model)
    except HostOnlyError:
        file = None
    if file and not (file.metadata and file.metadata.host_front_end):
        return Model(file, threads=threads)

    from modrec.classical.opening import open_method

    return open_method(file or find_model(model), threads)
