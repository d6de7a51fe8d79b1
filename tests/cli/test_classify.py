import json
import runpy
import signal
import subprocess
import sys
import threading
import tracemalloc
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sigmf
import zmq
from matplotlib.image import imread
from scipy.io import savemat, wavfile

import modrec
from modrec.datasets.streams import Chunk, Stream
from modrec.errors import InputError
from modrec.flow.classical import fit
from modrec.flow.classify import listen, recognisers
from modrec.flow.recipe_files import load_any_recipe
from modrec.frontend.classes import family
from modrec.signals import preset, synthesise
from tests.support.captures import SCENE, SCENE_SAMPLES, encoded, keyed, scene
from tests.support.data_files import noise, planes, write_sigmf

LABELS = [label for *_, label in SCENE]
COMMAND = [sys.executable, "-m", "modrec", "classify"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
QUIET = encoded(0.015 * noise(400_000, seed=1), "cu8").tobytes()


@pytest.fixture(scope="module")
def model():
    return modrec.load("general", threads=1)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("captures") / "g001_433.92M_250k.cu8"
    encoded(scene(), "cu8").tofile(path)
    return path


def labels(result):
    return [burst.label for burst in result.bursts]


def test_json_places_and_names_each_burst(cli, capture, model):
    result = cli("classify", capture, "--json").json
    assert result == modrec.classify(capture, model).as_dict()
    assert result["label"] in LABELS and result["samples"] == SCENE_SAMPLES
    for burst, (start, length, centre, period, label) in zip(result["bursts"], SCENE, strict=True):
        assert burst["label"] == label and 0.5 < burst["confidence"] <= 1
        assert (burst["start"], burst["length"]) == pytest.approx((start, length), abs=600)
        assert burst["start_seconds"] == burst["start"] / 250e3
        assert burst["centre_hz"] == pytest.approx(433.92e6 + 250e3 * centre, abs=1000)
        assert burst["symbol_rate_hz"] == pytest.approx(250e3 / period, rel=0.01)


def test_the_table_has_units_where_the_rate_is_known(cli, capture, tmp_path):
    heading, first, *_, closing = cli("classify", capture).out.splitlines()
    assert "Centre, MHz" in heading and "3 bursts in 1.6 s" in closing
    assert float(first.split()[2]) == pytest.approx(433.8575, abs=0.001) and first.endswith("QPSK")
    (bare := tmp_path / "x.cu8").symlink_to(capture)
    assert "--sample-rate gives units" in cli("classify", bare).out
    tuned = cli("classify", bare, "--sample-rate", 250e3, "--centre-frequency", 433.92e6)
    assert tuned.out.splitlines()[1] == first


def test_only_narrows_the_choice(cli, capture):
    result = cli("classify", capture, "--only", "qam16, 8psk,", "--json").json
    assert set(result["by_label"]) <= {"16QAM", "8PSK"} and len(result["bursts"]) == 3


def test_annotations_and_a_picture_come_with_the_json(cli, capture, tmp_path):
    result = cli("classify", capture, "--annotate", "--picture", tmp_path / "x.png", "--json").json
    marks = sigmf.fromfile(result["annotations"]).get_annotations()
    assert [mark["core:label"] for mark in marks] == LABELS
    assert imread(result["picture"]).std() > 0.1


@pytest.mark.parametrize("samples", [noise(300_000), np.zeros(5000, np.complex64), noise(3)])
def test_noise_silence_and_next_to_nothing_give_no_burst(cli, samples, tmp_path):
    samples.tofile(path := tmp_path / "x.cf32")
    result = cli("classify", path, "--json").json
    assert (result["label"], result["bursts"]) == ("noise", [])


@pytest.mark.parametrize("gain", [1e-9, 3e-3, 7e4, 1e9])
def test_the_labels_are_the_same_at_any_gain(model, gain):
    assert labels(modrec.classify(gain * scene(), model)) == LABELS


@pytest.mark.parametrize(
    "kind", ["cs8", "cs16", "cf32", "cf64", "wav", "npy", "npz", "mat", "csv", "sigmf-meta"]
)
def test_the_labels_are_the_same_from_every_format(model, kind, tmp_path):
    x, path = scene()[:120_000], tmp_path / f"recording.{kind}"
    pairs = encoded(x, "cs16").reshape(-1, 2)
    writers = {
        "wav": lambda: wavfile.write(path, 250_000, pairs),
        "npy": lambda: np.save(path, pairs),
        "npz": lambda: np.savez(path, iq=x),
        "mat": lambda: savemat(path, {"rx": x}),
        "csv": lambda: np.savetxt(path, pairs, "%d", ",", header="I,Q", comments=""),
        "sigmf-meta": lambda: write_sigmf(path, pairs.astype(">i2"), "ci16_be"),
    }
    writers.get(kind, lambda: encoded(x, kind).tofile(path))()
    assert labels(modrec.classify(path, model)) == LABELS[:2]


@pytest.mark.parametrize("size", [1001, 65_536, 10**7])
def test_the_bursts_are_the_same_however_a_stream_is_cut(model, capture, size):
    data = capture.read_bytes()
    stream = Stream(
        "x", "cu8", lambda _: (Chunk(data[n : n + size]) for n in range(0, len(data), size))
    )
    bursts = sorted(listen(stream, recognisers(model)), key=lambda burst: burst.start)
    assert bursts == modrec.classify(capture, model).bursts


def test_bursts_after_dropped_samples_keep_their_times(model):
    chunks = [Chunk(scene()[:150_000].tobytes()), Chunk(scene()[250_000:].tobytes(), 100_000)]
    bursts = listen(Stream("x", "cf32", lambda _: chunks), recognisers(model))
    assert sorted(b.start for b in bursts) == pytest.approx([row[0] for row in SCENE], abs=600)


def test_a_real_vector_is_light_unless_it_could_be_i_and_q(model, tmp_path):
    rng = np.random.default_rng(0)
    light = np.repeat(rng.integers(2, size=3000), 10) + rng.normal(0, 0.05, 30_000)
    np.save(path := tmp_path / "light.npy", light)
    assert modrec.classify(path, model).label == modrec.classify(light, model).label == "OOK"
    np.save(path, scene()[:120_000].view(np.float32))
    with pytest.raises(InputError, match="--layout L2"):
        modrec.classify(path, model)
    assert labels(modrec.classify(path, model, layout="L2")) == LABELS[:2]


def test_separate_frames_get_an_answer_each(cli, tmp_path):
    names = ["BPSK", "QPSK", "QPSK", "BPSK"]
    frames = np.array([keyed(name, 4096, 8, seed=n) for n, name in enumerate(names)])
    frames += 0.03 * noise(4, 4096)
    np.save(tmp_path / "bare.npy", frames)
    frames.tofile(tmp_path / "joined.cf32")
    np.savez(tmp_path / "set.npz", X=planes(frames), y=[0, 1, 1, 1], classes=["2PSK", "QPSK"])
    for arguments in (["bare.npy"], ["joined.cf32", "--length", 4096], ["set.npz"]):
        result = cli("classify", tmp_path / arguments[0], *arguments[1:], "--json").json
        assert result["by_frame"] == names
        assert [burst["frame"] for burst in result["bursts"]] == [0, 1, 2, 3]
    assert result["accuracy"] == 0.75 and result["bursts"][3]["frame_label"] == "QPSK"
    assert "75.0% of the frames" in cli("classify", tmp_path / "set.npz").out
    assert "labelled set" in cli("classify", tmp_path / "set.npz", "--annotate").refusal()


def test_frames_are_light_if_all_have_no_q_whether_labelled_or_not(model, tmp_path):
    rng = np.random.default_rng(0)
    light = np.repeat(rng.integers(2, size=(2, 400)), 10, axis=1) + rng.normal(0, 0.05, (2, 4000))
    assert modrec.classify(planes(light + 0j), model).frame_answers() == ["OOK", "OOK"]
    frames = np.array([np.zeros(4096), keyed("QPSK", 4096, 8) + 0.03 * noise(4096)])
    np.savez(tmp_path / "set.npz", X=planes(frames), y=[0, 1], classes=["Noise", "QPSK"])
    assert modrec.classify(tmp_path / "set.npz", model).frame_answers() == ["noise", "QPSK"]


def test_frames_too_short_to_search_go_to_the_model_as_they_are(cli, tmp_path):
    signals = {"preset": "radioml2016", "classes": ["BPSK", "QPSK", "GFSK"], "snrs": [18]}
    counts = {"frames_per_epoch": 150, "validation_frames": 30}
    fit(load_any_recipe("cumulants-linear", {"signals": signals, "data": counts}), tmp_path / "run")
    method = modrec.load(tmp_path / "run")
    frames = synthesise(preset("radioml2016").changed(classes=method.classes), 1, 0, 30).x
    np.save(path := tmp_path / "short.npy", frames)
    result = cli("classify", path, "--model", tmp_path / "run", "--json").json
    assert result["by_frame"] == [method.classes[n] for n in method.predict(frames)]
    assert {burst.label for burst in modrec.classify(frames, method, only="4psk").bursts} == {
        "QPSK"
    }
    assert "short.npy: frames of 128 samples are too short" in cli("classify", path).refusal()


def test_a_picture_names_the_capture_and_not_its_folder(cli, capture, tmp_path):
    cli("classify", capture, "--picture", tmp_path / "x.svg")
    drawn = (tmp_path / "x.svg").read_text()
    assert capture.name in drawn and capture.parent.name not in drawn


def test_memory_does_not_grow_with_the_file(model, tmp_path):
    peaks = []
    for repeats in (5, 20):
        np.tile(encoded(scene(), "cu8"), repeats).tofile(path := tmp_path / f"{repeats}.cu8")
        tracemalloc.start()
        assert len(modrec.classify(path, model).bursts) == 3 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10e6  # The longer file has 48 MB more of complex samples.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.cu8"], "does not exist"),
        ([Path(__file__).parent], "one recording at a time"),
        (["FILE", "--only", "QPSK,Morse"], "Morse"),
        (["FILE", "--model", "nobody"], "nobody"),
        (["FILE", "--picture", "x.bmp"], ".png"),
        (["FILE", "--picture", f"{__file__}/x.png"], "cannot write"),
        (["FILE", "--centre-frequency", "nan"], "number of hertz"),
        (["FILE", "--in-place", "--annotations", "x.sigmf-meta"], "give one"),
        (["-"], "--format cu8"),
        (["-", "--format", "cu8", "--annotate"], "record it"),
        (["-", "--format", "cu8", "--channels", "1"], "--channels is for files"),
    ],
)
def test_bad_input_gets_one_message(cli, capture, arguments, message):
    assert message in cli("classify", *(capture if a == "FILE" else a for a in arguments)).refusal()


def test_a_pipe_gives_the_files_bursts_and_loads_nothing_heavy(capture, model):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "-", "--format", "cu8", "--json"]
    command += ["--sample-rate", "250e3", "--centre-frequency", "433.92e6"]
    done = subprocess.run(command, input=capture.read_bytes(), capture_output=True, check=True)
    summary = json.loads(done.stdout)
    bursts = summary.pop("bursts")
    expected = modrec.classify(capture, model).as_dict()
    assert sorted(bursts, key=lambda burst: burst["start"]) == expected.pop("bursts")
    assert summary == expected | {"dropped": 0, "held_up": False}
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "matplotlib", "sigmf", "scipy.signal", "h5py", "zmq", "sklearn"}


def test_bursts_are_printed_as_they_end_and_ctrl_c_gives_the_summary(capture, tmp_path):
    command = [*COMMAND, "-", "--format", "cu8", "--picture", tmp_path / "live.png"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdin.write(capture.read_bytes() + QUIET)
        process.stdin.flush()
        _, *rows = (process.stdout.readline().decode() for _ in range(4))
        assert sorted(row.split()[-1] for row in rows) == sorted(LABELS)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert b"3 bursts in 800,000 samples" in process.stderr.read()
    assert (tmp_path / "live.png").exists()


def test_a_reader_that_leaves_ends_the_run_quietly(capture):
    with subprocess.Popen([*COMMAND, "-", "--format", "cu8", "--json"], 0, **PIPES) as process:
        process.stdout.close()
        with suppress(BrokenPipeError):
            process.stdin.write(capture.read_bytes())
        assert process.wait(60) == 0
        (closing, *_) = process.stderr.read().decode().splitlines()
        assert closing.startswith("standard input: ") and "0 samples dropped" in closing


def test_zeromq_input(cli):
    def send():
        with socket:
            for block in np.array_split(scene(), 50):
                socket.send(block.tobytes())

    with zmq.Context() as context:
        socket = context.socket(zmq.PUSH)
        socket.sndtimeo = 60_000
        socket.bind("tcp://127.0.0.1:*")
        address = socket.last_endpoint.decode()
        (thread := threading.Thread(target=send)).start()
        outcome = cli("classify", address, "--json-lines")
        thread.join()
    *bursts, summary = map(json.loads, outcome.out.splitlines())
    assert sorted(burst["label"] for burst in bursts) == sorted(LABELS)
    assert summary["by_label"] == dict.fromkeys(LABELS, 1) and summary["samples"] == SCENE_SAMPLES


class Pluto:
    """What the example uses of pyadi-iio 0.0.21's class, with that class's rules."""

    __slots__ = (
        *("uri", "position", "gain", "sample_rate", "rx_lo"),
        *("rx_rf_bandwidth", "rx_buffer_size", "gain_control_mode_chan0"),
    )

    def __init__(self, uri=""):
        self.uri, self.position, self.gain_control_mode_chan0 = uri, 0, "slow_attack"

    def _set_gain(self, value):
        if self.gain_control_mode_chan0 == "manual":
            self.gain = value

    rx_hardwaregain_chan0 = property(fset=_set_gain)

    def rx(self):
        assert self.gain == 40 and self.sample_rate >= 521e3
        self.position += self.rx_buffer_size
        block = scene()[self.position - self.rx_buffer_size : self.position]
        return np.round(2048 * block.astype(np.complex128))


def test_the_pluto_example_prints_what_a_mock_radio_hears(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "adi", SimpleNamespace(Pluto=Pluto))
    monkeypatch.setattr(sys, "argv", ["pluto.py", "900e6", "--seconds", "0.39"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pluto.py"), run_name="__main__")
    _, *rows, closing = capsys.readouterr().out.splitlines()
    heard = {row.split()[-1]: float(row.split()[2]) for row in rows}
    assert heard == pytest.approx({row[4]: 900 + row[2] for row in SCENE}, abs=0.003)
    assert closing == "393,216 samples, 0 dropped"


def test_real_recordings_get_their_families(model, shared_data):
    found, named = {}, {}
    for path in (shared_data / "captures").iterdir():
        label = modrec.classify(path, model).label
        named[path.name] = {"ook": "on-off", "fsk": "FSK"}.get(path.name[:3], "64QAM")
        found[path.name] = label if named[path.name] == "64QAM" else family(label)
    assert found == named
