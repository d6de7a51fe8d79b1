"""A model file on the emulator: what `modrec.load` returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.emulator.engine import Emulator, as_batch
from modrec.emulator.ports import planes_of
from modrec.errors import InputError
from modrec.frontend.gain import FrontEnd, as_planes

if TYPE_CHECKING:
    from modrec.frontend.bursts.recogniser import Recogniser
    from modrec.intnet.modelfile import ModelFile


class Model:
    """Classifies frames with the integers that the hardware computes. Safe to share among threads.

    `threads` defaults to every core, and `target` to this CPU's fastest instruction set.
    """

    def __init__(
        self, model_file: ModelFile, threads: int | None = None, *, target: str | None = None
    ) -> None:
        self.file = model_file
        self.path = model_file.path
        self.classes = model_file.classes
        network, boundary = model_file.network, model_file.boundary
        self.emulator = Emulator(network, threads, target=target, boundary=boundary)
        self._input_shape = tuple(boundary.input_shape)
        self._kernel_reorders = planes_of(boundary, network.input) is not None

    def __repr__(self) -> str:
        return f"<Model {self.path}: {len(self.classes)} classes, {self.emulator.target}>"

    def logits(self, x: ArrayLike) -> NDArray[np.float32]:
        """The graph itself, without the front end: floats of its input shape to (N, classes)."""
        array = as_batch(x)
        if array.shape[1:] != self._input_shape or array.dtype.kind not in "fiu":
            raise InputError(
                f"{self.path} takes real numbers of shape "
                f"(N, {', '.join(map(str, self._input_shape))}), not {array.dtype} {array.shape}; "
                "reshape them, or give received frames to predict"
            )
        return self.emulator.map_blocks(self._logits_block, array, np.float32)

    def scores(self, frames: ArrayLike) -> NDArray[np.int32]:
        """Complex (N, L) or real (N, 2, L) frames, through the front end, to (N, classes)."""
        front_end, array = self._front_end(), as_batch(frames)
        if array.dtype.kind != "c" or array.shape[1:] != (front_end.length,):
            as_planes(array, front_end.length)  # It would copy complex frames that are strided.
        return self.emulator.map_blocks(partial(self._scores_block, front_end), array, np.int32)

    def predict(self, frames: ArrayLike) -> NDArray[np.intp]:
        """Each frame's index into `classes`. The first of equal scores wins."""
        return self.scores(frames).argmax(axis=1)

    def recogniser(self, *, only: Sequence[str] = (), real: bool = False) -> Recogniser:
        """Finds and labels the bursts in a stream of samples."""
        # These bring in SciPy and onnx, which are slow to import.
        from modrec.frontend.bursts.recogniser import Recogniser
        from modrec.intnet.burst_profile import burst_profile

        return Recogniser(
            lambda frames: self.file.boundary.logits(self.scores(frames)),
            self.classes,
            self._front_end().length,
            burst_profile(self.file.metadata),
            only=only,
            real=real,
        )

    def _front_end(self) -> FrontEnd:
        if self.file.front_end is None:
            raise InputError(
                f"{self.path} takes inputs of shape {self._input_shape}, which are not I/Q frames; "
                "prepare them as its author did and call logits"
            )
        return self.file.front_end

    def _logits_block(self, x: NDArray, results: NDArray, first_frame: int) -> None:
        if not self._kernel_reorders:
            order = self.file.boundary.input_order
            x = x.reshape(len(x), len(order))[:, order]
        finished = self.emulator.kernel.run("logits", np.ascontiguousarray(x, np.float32), results)
        if finished < len(x):
            raise InputError(
                f"frame {first_frame + finished} of the input to {self.path} holds NaN; "
                "drop or repair that frame"
            )

    def _scores_block(
        self, front_end: FrontEnd, frames: NDArray, results: NDArray, first_frame: int
    ) -> None:
        codes = front_end.codes(frames, first_frame=first_frame)
        self.emulator.score_block(codes, results, first_frame)
