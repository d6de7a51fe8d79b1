"""Samples from a ZeroMQ PUB or PUSH socket, as GNU Radio's sinks send them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import zmq
from zmq.utils.monitor import recv_monitor_message

from modrec.datasets.gnuradio_tags import read_header
from modrec.datasets.streams import POLL_SECONDS, Chunk, Stream
from modrec.errors import InputError
from modrec.progress import log

_QUEUED_MESSAGES = 256
_POLL_MS = int(1000 * POLL_SECONDS)


def open_zeromq(address: str, kind: str | None = None, *, drop: bool = False) -> Stream:
    """It waits for the sender, and ends when that closes. PUSH can be held up, and PUB cannot."""
    return Stream(address, kind or "cf32", partial(_receive, drop=drop))


def _receive(stream: Stream, drop: bool) -> Iterator[Chunk]:
    context = zmq.Context()
    try:
        if connection := _connect(context, stream):
            can_wait = connection[0].type == zmq.PULL and not drop
            yield from _chunks(stream, _messages(stream, *connection), can_wait)
    finally:
        context.destroy(linger=0)


def _connect(context: zmq.Context, stream: Stream) -> tuple[zmq.Socket, zmq.Socket] | None:
    """A socket and its events. Both kinds call, and the sender accepts the one that matches it."""
    callers = {}
    for kind in (zmq.SUB, zmq.PULL):
        socket = context.socket(kind)
        socket.rcvhwm = _QUEUED_MESSAGES
        if kind == zmq.SUB:
            socket.subscribe(b"")
        events = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        callers[events] = socket
        try:
            socket.connect(stream.origin)
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot connect to {stream.origin} ({zmq.strerror(error.errno or 0)}); give the "
                "sender's host and port, as in tcp://127.0.0.1:5555"
            ) from error
    log.info("Waiting for %s; Ctrl-C stops", stream.origin)
    refused = set()
    while not stream.stopped:
        for events in zmq.select(list(callers), [], [], POLL_SECONDS)[0]:
            if recv_monitor_message(events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                for other in callers.keys() - {events}:
                    callers[other].disable_monitor()
                    callers[other].close(linger=0)
                return callers[events], events
            refused.add(events)
        if len(refused) == len(callers):
            raise InputError(
                f"{stream.origin} answers, but not as a ZeroMQ PUB or PUSH socket; "
                "end the flowgraph in a ZMQ PUB Sink or a ZMQ PUSH Sink"
            )
    return None


def _messages(stream: Stream, socket: zmq.Socket, events: zmq.Socket) -> Iterator[bytes]:
    closed = False
    while not stream.stopped:
        if socket.poll(_POLL_MS):
            yield socket.recv_multipart()[-1]  # A PUB sink's key, if it has one, comes first.
        elif closed:
            if stream.held_up and stream.origin.startswith("ipc://"):
                # libzmq gives up what is left in the kernel's buffer when a Unix socket hangs up.
                log.warning("%s may have lost its last samples; tcp:// does not", stream.origin)
            return
        else:
            closed = bool(events.poll(0))


def _chunks(stream: Stream, messages: Iterator[bytes], can_wait: bool) -> Iterator[Chunk]:
    tagged, expected = None, None
    for message in filter(None, messages):
        header = None if tagged is False else read_header(message)
        if tagged and header is None:
            raise InputError(f"{stream.origin} sent a damaged tag header; turn Pass Tags off")
        tagged = header is not None
        index, start = header or (None, 0)
        count, spare = divmod(len(message) - start, stream.sample_bytes)
        missed = 0 if index is None or expected is None else index - expected
        if spare or missed < 0:
            raise InputError(
                f"{stream.origin} sent {len(message) - start:,} bytes that are not the next "
                f"{stream.kind} samples; use a stream sink with a vector length of 1, and give "
                "its type with --format"
            )
        expected = None if index is None else index + count
        yield Chunk(memoryview(message)[start:], missed, can_wait)
