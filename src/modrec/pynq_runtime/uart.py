"""A board with no processor, at the far end of a serial port. Needs pyserial."""

from __future__ import annotations

import binascii
import time

import numpy as np
import serial

from modrec.errors import InputError, ModrecError
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.engine import Fill, Ticket, read_results, write_frames
from modrec.pynq_runtime.head import Head

BAUD = 1_000_000
_BITS_PER_BYTE = 10
_CRC_BYTES = 2
_SILENCE_SECONDS = 0.05  # The board gives up on a part of a frame well within this.
_UNREAD_BYTES = 2048  # There is no flow control, so results must fit the port's own buffer.


class SerialLink:
    """An `Engine`. The bitstream must be in the board already."""

    def __init__(self, bundle: Bundle, port: str, max_frames: int, timeout: float) -> None:
        self._link = link = bundle.link
        # Frames may follow each other only if the board can answer as fast as they come.
        ahead = _UNREAD_BYTES // link.result_bytes if link.result_bytes < link.frame_bytes else 1
        self.max_frames = max(1, min(max_frames, ahead))
        self.clock_mhz = bundle.clock_mhz
        longest = (
            self.max_frames
            * (link.frame_bytes + _CRC_BYTES + link.result_bytes)
            * _BITS_PER_BYTE
            / BAUD
        )
        self._limit = timeout + longest
        self._in_step = False
        try:
            self._port = serial.Serial(
                port, BAUD, timeout=self._limit, write_timeout=self._limit, exclusive=True
            )
        except serial.SerialException as error:
            raise InputError(f"{port} cannot be opened ({error}); name the board's port") from None

    def submit(self, count: int, fill: Fill, cheap: bool = False) -> Ticket:
        rows = np.empty((count, self._link.frame_bytes), np.uint8)
        write_frames(rows, self._link, fill)
        size = count * self._link.result_bytes
        try:
            if not self._in_step:
                self._resynchronise()
            self._in_step, started = False, time.perf_counter()
            self._port.write(b"".join(_with_crc(row.tobytes()) for row in rows))
            received = self._port.read(size)
        except serial.SerialException as error:
            raise ModrecError(f"{self._port.name} failed ({error}); check the cable") from error
        if len(received) < size:
            raise ModrecError(
                f"{self._port.name} is stuck: {len(received)} of {size} bytes came back within "
                f"{self._limit:.3g} s; check that this bundle's design.bit is in the board"
            )
        results = np.frombuffer(received, np.uint8).reshape(count, -1)
        answers = read_results(results, self._link, time.perf_counter() - started)
        self._in_step = True
        return lambda: answers

    def write_head(self, head: Head) -> None:
        raise InputError("a serial link cannot write the last layer; build with --host-head")

    def close(self) -> None:
        self._port.close()

    def _resynchronise(self) -> None:
        self._port.reset_output_buffer()
        time.sleep(_SILENCE_SECONDS)
        self._port.reset_input_buffer()


def _with_crc(frame: bytes) -> bytes:
    """CRC-16/XMODEM. Without it, one stray byte would shift every later frame unnoticed."""
    return frame + binascii.crc_hqx(frame, 0).to_bytes(_CRC_BYTES, "big")
