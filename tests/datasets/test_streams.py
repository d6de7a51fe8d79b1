import os
import struct
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zmq

from modrec.datasets import streams
from modrec.datasets.gnuradio_tags import read_header
from modrec.datasets.opening import open_capture
from modrec.datasets.options import ReadOptions
from modrec.datasets.streams import Chunk, Stream, open_pipe
from modrec.datasets.zeromq import open_zeromq
from modrec.errors import InputError
from tests.support.captures import encoded, gnuradio_python, scene


def received(stream):
    return np.concatenate([samples for _, samples in stream])


def header(index, tags=0):
    return struct.pack("<HBQQ", 0x5FF0, 1, index, tags)


@pytest.fixture
def small_backlog(monkeypatch):
    monkeypatch.setattr(streams, "BACKLOG_BYTES", 8000)
    monkeypatch.setattr(streams, "_PIECE_BYTES", 800)


@pytest.fixture
def sender():
    """Sends messages from a loopback socket once a receiver is there, and closes it."""
    threads = []

    def start(kind, messages, address="tcp://127.0.0.1:*"):
        context = zmq.Context()
        socket = context.socket(kind)
        socket.rcvtimeo = socket.sndtimeo = socket.linger = 20_000
        socket.bind(address)

        def send():
            with context, socket:
                if kind == zmq.XPUB:  # A PUB socket that shows its subscriptions.
                    socket.recv()
                for message in messages:
                    socket.send_multipart(message if isinstance(message, list) else [message])

        bound = socket.last_endpoint.decode()
        threads.append(threading.Thread(target=send))
        threads[-1].start()
        return bound

    yield start
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("kind", ["cu8", "cs8", "cs16", "cf32", "cf64", "f32"])
def test_reads_cut_inside_samples_give_the_files_samples(kind, tmp_path):
    data = encoded(
        scene()[:30_000], kind.replace("f32", "cf32") if kind == "f32" else kind
    ).tobytes()
    (tmp_path / "x").write_bytes(data)
    cuts = [0, 1, 2, 2, *sorted(np.random.default_rng(0).integers(3, len(data), 200)), len(data)]
    stream = Stream(
        "x", kind, lambda _: map(Chunk, map(data.__getitem__, map(slice, cuts, cuts[1:])))
    )
    expected = open_capture(tmp_path / "x", ReadOptions(format=kind))
    assert np.array_equal(received(stream), expected.read())
    assert (stream.position, stream.dropped, stream.real) == (len(expected), 0, expected.real)


def test_a_sender_that_can_wait_is_held_up_and_loses_nothing(small_backlog):
    sent = []

    def receive(_):
        for block in np.arange(10_000, dtype=np.complex64).reshape(100, -1):
            sent.append(block)
            yield Chunk(block.tobytes())

    stream = Stream("x", "cf32", receive)
    pieces = iter(stream)
    first = next(pieces)[1]
    while not stream.held_up:
        time.sleep(0.001)
    assert len(sent) <= 13
    assert np.array_equal(np.concatenate([first, received(pieces)]), np.arange(10_000))


def test_every_dropped_sample_is_counted_and_the_rest_keep_their_places(small_backlog):
    flooded, drained = threading.Event(), threading.Event()

    def receive(_):
        for number, block in enumerate(np.arange(20_000, dtype=np.complex64).reshape(200, -1)):
            if number == 100:
                flooded.set()
                drained.wait(20)
            yield Chunk(block.tobytes(), can_wait=False)

    stream, kept = Stream("x", "cf32", receive), 0
    for _, samples in stream:
        flooded.wait(20)
        assert np.array_equal(samples, np.arange(stream.position - len(samples), stream.position))
        kept += len(samples)
        if kept >= 1000:
            drained.set()
    assert stream.position == kept + stream.dropped == 20_000
    assert stream.dropped >= 8800 and kept > 1100 and not stream.held_up


def test_a_named_pipe_may_end_inside_a_sample(tmp_path, caplog):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[bytes(4003)]).start()
    assert len(received(open_pipe(str(pipe), "cs16"))) == 1000
    assert "3 bytes into a sample" in caplog.text


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        (None, b"", "--format cu8"),
        ("wav", b"", "raw samples"),
        ("cu8", b"", "no samples"),
        ("cf32", np.array([0, 1, np.nan], np.complex64).tobytes(), "sample 2 is NaN"),
    ],
)
def test_bad_streams_are_refused(kind, data, message):
    with pytest.raises(InputError, match=message):
        received(Stream("x", kind, lambda _: [Chunk(data)]))


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
@pytest.mark.parametrize("kind", [zmq.XPUB, zmq.PUSH])
def test_zeromq_gives_every_sample_and_ends_with_its_sender(sender, kind, transport):
    messages = [block.tobytes() for block in np.array_split(scene(), 77)]
    address = sender(kind, messages, "ipc://*" if transport == "ipc" else "tcp://127.0.0.1:*")
    assert np.array_equal(received(open_zeromq(address)), scene())


def test_push_loses_nothing_to_a_slow_receiver(sender, small_backlog):
    messages = [block.tobytes() for block in np.array_split(scene()[:30_000], 300)]
    address = sender(zmq.PUSH, messages)
    pieces = iter(stream := open_zeromq(address))
    first = next(pieces)[1]
    time.sleep(0.3)
    assert np.array_equal(np.concatenate([first, received(pieces)]), scene()[:30_000])
    assert stream.held_up


def test_tags_show_what_the_sender_dropped(sender):
    data = scene()[:100].tobytes()
    messages = [[b"key", header(index) + data] for index in (5000, 5100, 5900)]
    stream = open_zeromq(sender(zmq.XPUB, messages))
    assert [gap for gap, _ in stream if gap] == [700]
    assert (stream.position, stream.dropped) == (1000, 700)


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([bytes(12)], "12 bytes that are not the next cf32"),
        ([header(0) + bytes(16), header(1) + bytes(16)], "vector length of 1"),
        ([header(0) + bytes(8), header(1, tags=1 << 60) + bytes(8)], "damaged tag header"),
    ],
)
def test_messages_that_are_not_samples_are_refused(sender, messages, cause):
    with pytest.raises(InputError, match=cause):
        received(open_zeromq(sender(zmq.PUSH, messages)))


def test_another_kind_of_socket_or_a_bad_address_is_refused():
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.bind("tcp://127.0.0.1:*")
        with pytest.raises(InputError, match="not as a ZeroMQ PUB or PUSH"):
            received(open_zeromq(socket.last_endpoint.decode()))
    with pytest.raises(InputError, match="host and port"):
        received(open_zeromq("tcp://127.0.0.1"))


def test_waiting_for_a_sender_can_be_stopped(tmp_path):
    stream = open_zeromq(f"ipc://{tmp_path}/none")
    threading.Timer(0.05, stream.stop).start()
    assert list(stream) == []


def test_a_header_that_is_cut_anywhere_is_not_one():
    tag = bytes(8) + b"\x02\x00\x03key" + b"\x0a\x08\x00\x00\x00\x02\x01\x00" + bytes(8) + b"\x01"
    whole = header(9, tags=1) + tag
    assert read_header(whole + bytes(80)) == (9, len(whole))
    assert not any(read_header(whole[:size]) for size in range(len(whole)))


@pytest.mark.parametrize("sink", ["push", "push tags", "pub", "pub tags key"])
def test_a_gnu_radio_flowgraph_is_received_exactly(sink, tmp_path):
    if not gnuradio_python():
        pytest.skip("GNU Radio is not installed; MODREC_GNURADIO names an interpreter that has it")
    scene().tofile(tmp_path / "x.cf32")
    script = Path(__file__).parents[1] / "support" / "gnuradio_sender.py"
    command = [gnuradio_python(), script, tmp_path / "x.cf32", *sink.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as flowgraph:
        stream = open_zeromq(flowgraph.stdout.readline().decode().strip())
        # PUB discards what it is given before the subscription has reached it.
        threading.Timer(1 if "pub" in sink else 0, flowgraph.stdin.close).start()
        samples = received(stream)
    assert np.array_equal(samples, scene()) and stream.dropped == 0
