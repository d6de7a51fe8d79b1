"""Runs a model on every executor at hand, and counts the frames on which they differ."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.emulator import Emulator
from modrec.emulator.model import Model
from modrec.intnet.modelfile import ModelFile, load_graph, read_model
from modrec.progress import progress
from modrec.pynq_runtime.bundle import read_bundle

Floats = NDArray[np.float32]
Codes = NDArray[np.int8]

_FRAMES = 1000
_VALUES_PER_BLOCK = 1 << 19
_FINN_FRAMES = 8  # FINN executes its hardware layers in Python, a frame at a time.


def verify(
    target: str | PathLike[str], *, count: int | None = None, seed: int = 0
) -> dict[str, Any]:
    """Check a model file, or a bundle: its checksums, its test vectors and its hardware."""
    if not Path(target).is_dir() or (Path(target) / "run.json").is_file():
        return verify_model(Model(read_model(target)), count=count or _FRAMES, seed=seed)
    bundle = read_bundle(Path(target))
    model = Model(read_model(bundle.model_path))
    result = verify_model(model, count=count or _FRAMES, seed=seed, finn=bundle.backend == "finn")
    checks, figures = result["checks"], {}
    if bundle.pair:
        cheap = Model(read_model(bundle.cheap_model_path))
        of_cheap = verify_model(cheap, count=count or _FRAMES, seed=seed, finn=False)["checks"]
        checks |= {f"cheap model, {name}": check for name, check in of_cheap.items()}
    if bundle.backend == "rtl":
        from modrec.hw_build.rtl.verify import verify_bundle

        simulated = verify_bundle(bundle.folder, frames=count, seed=seed)
        for scenario, mismatches in simulated.checks.items():
            checks[f"verilator, {scenario}"] = {
                "frames": simulated.frames[scenario],
                "mismatches": mismatches,
                "must_agree": True,
            }
        for name in ("cycles_per_frame", "latency_cycles", "input_stage_cycles"):
            if value := getattr(simulated, name):
                figures[name] = {"value": value, "source": "simulated"}
    return _outcome(checks, result["skipped"], result["notes"]) | {"figures": figures}


def verify_model(
    model: Model,
    *,
    count: int = _FRAMES,
    seed: int = 0,
    frames: Floats | None = None,
    brevitas: Callable[[Floats], Floats] | None = None,
    finn: bool = True,
) -> dict[str, Any]:
    """Compare executors with the NumPy reference on `frames`, made up to `count` with random ones.

    Another tool's float arithmetic is not exact, so for its models qonnx is only reported.
    """
    file = model.file
    real = None if frames is None or file.front_end is None else file.front_end.codes(frames)
    codes = _inputs(file, real, count, np.random.default_rng(seed))
    step = min(count, max(1, _VALUES_PER_BLOCK // codes.shape[1]))
    executors: dict[str, Callable[[Floats], Floats]] = {"emulator": model.logits}
    skipped, notes = {}, list(file.notes)
    if brevitas:
        executors["brevitas"] = brevitas
    if find_spec("qonnx"):
        executors["qonnx"] = qonnx_executor(file.path, step if file.metadata else None)
    else:
        skipped["qonnx"] = "it is not installed; install modrec's `verify` extra"

    outputs: dict[str, list[Floats]] = {name: [] for name in executors}
    scores = []
    with progress("verify", count) as advance:
        for start in range(0, count, step):
            block = codes[start : start + step]
            scores.append(file.network.reference(block))
            for name, execute in executors.items():
                if name != "qonnx" or file.metadata or start == 0:
                    outputs[name].append(execute(file.boundary.graph_input(block)))
            advance(len(block))
    reference = np.concatenate(scores)
    logits = file.boundary.logits(reference)
    checks = {name: _compared(np.concatenate(parts), logits) for name, parts in outputs.items()}
    checks["emulator on codes"] = _compared(Emulator(file.network).scores(codes), reference)
    if finn:
        from modrec.hw_build.finn.environment import find_finn
        from modrec.hw_build.finn.execution import execute_in_finn

        if find_finn():
            picks = np.linspace(0, count - 1, min(count, _FINN_FRAMES), dtype=int)
            checks["finn"] = _compared(
                execute_in_finn(file.network, codes[picks]), reference[picks]
            )
        else:
            skipped["finn"] = "it is not installed; run `modrec setup finn`"
    if "qonnx" in checks and file.metadata is None:
        floats = checks["qonnx"]
        floats["must_agree"] = False
        notes.append(
            f"modrec did not export this model, so float execution may differ. On "
            f"{floats['frames']} frames qonnx gives other logits on {floats['mismatches']}, by at "
            f"most {floats['largest_difference']:.3g}, and another label on "
            f"{floats['other_label']}."
        )
    return _outcome(checks, skipped, notes)


def _outcome(checks: dict[str, Any], skipped: dict[str, str], notes: list[str]) -> dict[str, Any]:
    wrong = [
        f"{name} differs from the NumPy reference on "
        f"{check['mismatches']} of {check['frames']} frames"
        for name, check in checks.items()
        if check["must_agree"] and check["mismatches"]
    ]
    exact = ", ".join(name for name, check in checks.items() if check["must_agree"])
    return {
        "agree": not wrong,
        "summary": "; ".join(wrong) or f"equal to the NumPy reference: {exact}",
        "checks": checks,
        "skipped": skipped,
        "notes": notes,
        "figures": {},
    }


def qonnx_executor(path: Path, batch: int | None) -> Callable[[Floats], Floats]:
    """qonnx's own executor, on `batch` frames at a time, or on as many as the file says."""
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.core.onnx_exec import execute_onnx
    from qonnx.transformation.change_batchsize import ChangeBatchSize
    from qonnx.util.cleanup import cleanup_model

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        graph = ModelWrapper(load_graph(path))
        first = graph.graph.input[0].type.tensor_type.shape.dim[0]
        first.dim_value = first.dim_value or 1
        graph = cleanup_model(graph)
        if batch:
            graph = cleanup_model(graph.transform(ChangeBatchSize(batch)))
    source, sink = graph.graph.input[0].name, graph.graph.output[0].name
    shape = graph.get_tensor_shape(source)

    def execute(x: Floats) -> Floats:
        parts = [np.resize(x[i : i + shape[0]], shape) for i in range(0, len(x), shape[0])]
        results = [execute_onnx(graph, {source: part})[sink] for part in parts]
        return np.concatenate(results)[: len(x)].reshape(len(x), -1)

    return execute


def _inputs(file: ModelFile, real: Codes | None, count: int, rng: np.random.Generator) -> Codes:
    """Random frames run from faint to hard against the limits, where sums are largest."""
    low, high = file.boundary.input_limits
    codes = np.empty((count, file.network.input.size), np.int8)
    taken = 0 if real is None else min(len(real), count)
    if real is not None:
        codes[:taken] = real[:taken].reshape(taken, codes.shape[1])
    for row in codes[taken:]:
        spread = high * 2 ** rng.uniform(-4, 4)
        row[:] = np.clip(np.rint(rng.normal(0, spread, len(row))), low, high)
    if count - taken > 2:
        codes[-2], codes[-1] = low, high
    return codes


def _compared(got: NDArray[Any], expected: NDArray[Any]) -> dict[str, Any]:
    expected = expected[: len(got)]
    return {
        "frames": len(got),
        "mismatches": int((got != expected).any(axis=1).sum()),
        "other_label": int((got.argmax(axis=1) != expected.argmax(axis=1)).sum()),
        "largest_difference": float(np.abs(got.astype(np.float64) - expected).max()),
        "must_agree": True,
    }
