"""`model.onnx`: plain QONNX, with what else the model needs as JSON in its metadata."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict, ValidationError, field_serializer, field_validator

from modrec.errors import HostOnlyError, InputError
from modrec.files import atomic_file
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.classes import RADIOML2018_CLASSES
from modrec.frontend.gain import FrontEnd
from modrec.intnet.boundary import Boundary
from modrec.intnet.costs import LayerCost, front_end_costs
from modrec.intnet.lowering.graph import Lowered, lower
from modrec.intnet.network import Network

FORMAT_VERSION = 1
METADATA_KEY = "modrec"
MAX_FILE_BYTES = 1 << 28
PARAMETERS_FILE = "method.npz"  # A classical method, where a network has model.onnx.
SHIPPED = Path(__file__).parents[1] / "shipped"


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Metadata(_Versioned):
    """Keys that this release does not know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    classes: tuple[str, ...]
    front_end: FrontEnd | None
    recipe: dict[str, Any] | None = None
    trained_on: str | None = None
    bursts: Profile | None = None

    @field_validator("front_end", mode="before")
    @classmethod
    def _with_host_features(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and table.get("features") == "host"):
            return table
        from modrec.features.coding import CodedFrontEnd  # SciPy is slow to import.

        return CodedFrontEnd.from_dict(table)

    @field_serializer("front_end")
    def _whole(self, front_end: FrontEnd | None) -> dict[str, Any] | None:
        return front_end.to_dict() if front_end else None

    @property
    def is_host_only(self) -> bool:
        return bool((self.model_extra or {}).get("host_only"))


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFile:
    """A model, lowered. `metadata` is None for one that modrec did not export."""

    path: Path
    network: Network
    boundary: Boundary
    layers: tuple[LayerCost, ...]
    notes: tuple[str, ...]
    classes: tuple[str, ...]
    front_end: FrontEnd | None
    metadata: Metadata | None

    @property
    def has_class_names(self) -> bool:
        return self.classes != _numbered(len(self.classes))


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.onnx"))}


def find_model(model: str | PathLike[str]) -> Path:
    for path in (Path(model), Path(model, "model.onnx"), Path(model, PARAMETERS_FILE)):
        if path.is_file():
            return path
    return shipped_models().get(str(model).lower(), Path(model))


def read_model(path: str | PathLike[str]) -> ModelFile:
    """Open a QONNX file, the model in a run's or a bundle's folder, or a shipped one by name."""
    path = find_model(path)
    try:
        if is_parameters(path):
            raise _host_only("a classical method")
        model = load_graph(path)
        if (metadata := read_metadata(model)) and metadata.is_host_only:
            raise _host_only("a float network")
        lowered = lower(model)
        return _foreign(path, lowered) if metadata is None else _ours(path, lowered, metadata)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def is_parameters(path: Path) -> bool:
    """Whether it is an archive of arrays that starts with modrec's metadata."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(64)
    return head.startswith(b"PK") and f"{METADATA_KEY}.npy".encode() in head


def _host_only(kind: str) -> HostOnlyError:
    return HostOnlyError(
        f"it is {kind}, which is host-only: `evaluate` and `classify` take it, but it has no "
        "hardware; for an FPGA, train a quantized network"
    )


def write_model(model: onnx.ModelProto, metadata: Metadata, path: Path) -> None:
    model.producer_name, model.producer_version = METADATA_KEY, version("modrec")
    others = {item.key: item.value for item in model.metadata_props}
    onnx.helper.set_model_props(model, others | {METADATA_KEY: metadata.model_dump_json()})
    with atomic_file(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def load_graph(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise InputError(
            f"no such file; give a .onnx model or one of {', '.join(shipped_models())}"
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MiB, the limit for a model")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise InputError("it is cut short, or not an ONNX model; export or copy it again") from None
    # The opsets are stored after the graph, so a file cut between the two has none.
    if not model.graph.node or not model.opset_import:
        raise InputError("it is empty or cut short; export or copy it again")
    constants = [attribute.t for node in model.graph.node for attribute in node.attribute]
    if any(
        map(onnx.external_data_helper.uses_external_data, [*model.graph.initializer, *constants])
    ):
        raise InputError("its weights are in other files; save the model as one file")
    return model


def read_metadata(model: onnx.ModelProto) -> Metadata | None:
    text = next((item.value for item in model.metadata_props if item.key == METADATA_KEY), None)
    if text is None and model.producer_name == METADATA_KEY:
        raise InputError("it is cut short or has lost its metadata; export or copy it again")
    if text is None:
        return None
    try:
        if (found := _Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise InputError(
                f"it has format version {found}, and this modrec reads up to {FORMAT_VERSION}; "
                "upgrade modrec"
            )
        return Metadata.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"its metadata is damaged ({place}: {problem['msg']}); export it again"
        ) from None


def _ours(path: Path, lowered: Lowered, metadata: Metadata) -> ModelFile:
    front_end = metadata.front_end
    fits = front_end is None or (
        _takes(lowered.boundary, front_end.shape)
        and (front_end.low, front_end.high) == lowered.boundary.input_limits
    )
    if not fits or len(metadata.classes) != lowered.network.output.size:
        raise InputError("its classes or front end do not fit its graph; export it again")
    lowered = replace(lowered, layers=(*front_end_costs(front_end), *lowered.layers))
    if front_end and front_end.note:
        lowered = replace(lowered, notes=(*lowered.notes, front_end.note))
    return ModelFile(
        path=path, **vars(lowered), classes=metadata.classes, front_end=front_end, metadata=metadata
    )


def _foreign(path: Path, lowered: Lowered) -> ModelFile:
    """Without metadata, assume RadioML 2018's classes and scaling, if they fit."""
    length, outputs = _frame_length(lowered.boundary), lowered.network.output.size
    low, high = lowered.boundary.input_limits
    level = 1 / float(lowered.boundary.input_scale)
    radioml = (length, outputs) == (1024, len(RADIOML2018_CLASSES))
    return ModelFile(
        path=path,
        **vars(lowered),
        classes=tuple(RADIOML2018_CLASSES) if radioml else _numbered(outputs),
        front_end=FrontEnd(length=length, level=level, low=low, high=high, about_mean=radioml)
        if length
        else None,
        metadata=None,
    )


def _takes(boundary: Boundary, shape: tuple[int, ...]) -> bool:
    """Whether the graph takes codes of this shape with channels first, and streams them last."""
    places = np.arange(len(boundary.input_order)).reshape(boundary.input_shape)
    streamed = np.moveaxis(places, 0, -1)
    return streamed.shape == shape and np.array_equal(streamed.ravel(), boundary.input_order)


def _frame_length(boundary: Boundary) -> int | None:
    """L, if the graph takes (2, L) or (L, 2) and streams it as I, Q, I, Q."""
    shape = [extent for extent in boundary.input_shape if extent != 1]
    if len(shape) != 2 or 2 not in shape:
        return None
    places = np.arange(len(boundary.input_order)).reshape(shape)
    pairs = places.T if shape[0] == 2 else places
    return len(pairs) if np.array_equal(pairs.ravel(), boundary.input_order) else None


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"class{index}" for index in range(count))
