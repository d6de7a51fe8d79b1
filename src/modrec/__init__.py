"""Modulation recognition for radio and visible light, from PyTorch to an FPGA."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from numpy.typing import ArrayLike

    from modrec.classical.method import Method
    from modrec.emulator.model import Model
    from modrec.report.bursts import Classification

__version__ = "0.2.0"


def load(model: str | PathLike[str], *, threads: int | None = None) -> Model | Method:
    """Open a QONNX model on the bit-exact emulator, or any other saved method on the host.

    `threads` defaults to every core.
    """
    from modrec.emulator.model import Model
    from modrec.errors import HostOnlyError
    from modrec.intnet.modelfile import find_model, read_model

    try:
        return Model(read_model(model), threads=threads)
    except HostOnlyError:
        from modrec.classical.opening import open_method

    return open_method(find_model(model), threads)


def classify(
    capture: str | PathLike[str] | ArrayLike,
    model: str | PathLike[str] | Model | Method = "general",
    *,
    only: str | Sequence[str] | None = None,
    sample_rate: float | None = None,
    centre_frequency: float | None = None,
    **reading: Any,
) -> Classification:
    """Find and label the bursts in a file or an array: see `.label`, `.bursts` and `.as_dict()`.

    `reading` takes the command's options for files, such as `format="cu8"`.
    """
    from modrec.datasets.options import ReadOptions
    from modrec.flow.classify import classify_source, open_source, recognisers

    options = ReadOptions.from_command_line({"sample_rate": sample_rate, **reading})
    source = open_source(capture, options, centre_frequency)
    return classify_source(source, recognisers(model, only, source))
