import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import sigmf
from scipy.io import wavfile

from modrec.datasets import annotations
from modrec.datasets.annotations import Annotator
from modrec.datasets.opening import open_capture, open_frames
from modrec.datasets.options import ReadOptions
from modrec.errors import InputError
from tests.support.captures import burst, encoded, scene
from tests.support.data_files import write_sigmf

SAMPLES = scene()[20_000:22_000]
BURSTS = [burst(100, 200), burst(900, 50, label="OOK", centre=-0.2, snr_db=None)]


def annotate(path, bursts=BURSTS, reading=None, **choices):
    options = ReadOptions(**reading or {})
    return Annotator(capture=open_capture(path, options), options=options, **choices).write(bursts)


def valid(path):
    recording = sigmf.fromfile(path)
    recording.validate()
    return recording


def labels(path):
    return [mark.get("core:label") for mark in valid(path).get_annotations()]


@pytest.fixture
def recording(tmp_path):
    path = write_sigmf(
        tmp_path / "day.1.x",
        SAMPLES,
        captures=[{"sample_start": 0, "frequency": 1e8}, {"sample_start": 800, "frequency": 2e8}],
        annotations=[{"sample_start": 500, "sample_count": 9, "label": "theirs", "comment": "é"}],
        sample_rate=1e6,
        author="A",
        extensions=[{"name": "antenna", "version": "1.0.0", "optional": True}],
    )
    document = json.loads(path.read_text())
    document["global"]["antenna:gain"] = 3
    path.write_text(json.dumps(document))
    return path


def test_a_new_file_keeps_everything_and_leaves_the_original(recording):
    before = recording.read_bytes()
    written = annotate(recording)
    assert written.name == "day.1.modrec.sigmf-meta" and recording.read_bytes() == before
    old, new = json.loads(before), json.loads(written.read_text())
    assert new["global"].pop("core:extensions")[:1] == old["global"].pop("core:extensions")
    assert new["global"] == old["global"] | {"core:dataset": "day.1.sigmf-data"}
    assert new["captures"] == old["captures"] and new["annotations"][1] == old["annotations"][0]
    assert labels(written) == ["QPSK", "theirs", "OOK"]
    edges = [
        (m["core:freq_lower_edge"], m["core:freq_upper_edge"]) for m in new["annotations"][::2]
    ]
    assert edges == [(100_075_000, 100_125_000), (199_775_000, 199_825_000)]
    assert np.array_equal(valid(written).read_samples(), SAMPLES)


@pytest.mark.parametrize(("stated", "centre"), [({"frequency": 1e8}, 1e8), ({}, 5e8)])
def test_edges_agree_with_the_metadata_whatever_the_options_say(stated, centre, tmp_path):
    segments = [{"sample_start": 0, **stated}]
    path = write_sigmf(tmp_path / "x", SAMPLES, captures=segments, sample_rate=1e6)
    capture = replace(open_capture(path), sample_rate=4e6, centre_frequency=5e8)
    written = valid(Annotator(capture=capture, options=ReadOptions()).write(BURSTS))
    assert written.get_captures()[0]["core:frequency"] == centre
    assert written.get_annotations()[0]["core:freq_lower_edge"] == centre + 75_000


@pytest.mark.parametrize("in_place", [False, True])
def test_a_rerun_replaces_its_own_annotations(recording, in_place):
    recording.chmod(0o640)
    first = annotate(recording, in_place=in_place).read_bytes()
    written = annotate(recording, in_place=in_place)
    assert written.read_bytes() == first and (written == recording) == in_place
    assert labels(annotate(recording, [burst(label="8PSK")], in_place=in_place)) == [
        "8PSK",
        "theirs",
    ]
    assert recording.stat().st_mode & 0o777 == 0o640


def test_a_corrected_label_is_never_lost(recording):
    def correct(path):
        # Editors in JavaScript also drop the ".0" of whole numbers.
        path.write_text(path.read_text().replace('"QPSK"', '"OQPSK"').replace(".0,", ","))

    correct(annotate(recording))
    with pytest.raises(InputError, match="more than an earlier run's bursts"):
        annotate(recording)
    assert labels(annotate(recording, overwrite=True)) == ["QPSK", "theirs", "OOK"]
    correct(annotate(recording, in_place=True))
    assert labels(annotate(recording, in_place=True)) == ["OQPSK", "theirs", "OOK"]


@pytest.mark.parametrize("kind", ["cu8", "cs8", "cs16", "cf32", "cf64"])
def test_a_raw_file_gets_metadata_that_points_at_it(kind, tmp_path):
    encoded(SAMPLES, kind).tofile(path := tmp_path / f"g001_433.92M_250k.{kind}")
    written = valid(annotate(path))
    assert len(list(tmp_path.iterdir())) == 2
    assert np.allclose(written.read_samples(), SAMPLES, atol=0.012)
    assert written.get_global_field("core:sample_rate") == 250e3
    assert written.get_annotations()[0]["core:freq_lower_edge"] == 433.92e6 + 0.075 * 250e3


def test_a_raw_files_own_metadata_is_kept(tmp_path):
    SAMPLES.tofile(path := tmp_path / "x.cf32")
    own = annotate(path, in_place=True)
    own.write_text(own.read_text().replace('"global": {', '"global": {"core:author": "A",'))
    assert own.name == "x.sigmf-meta" and "core:freq_lower_edge" not in own.read_text()
    for in_place in (False, True):
        written = annotate(path, in_place=in_place)
        assert valid(written).get_global_field("core:author") == "A" and len(labels(written)) == 2


@pytest.mark.parametrize("channels", [1, 2])
def test_a_wav_file_is_described_without_a_copy(channels, tmp_path):
    values = encoded(SAMPLES, "cs16").reshape(-1, channels)
    wavfile.write(path := tmp_path / "x.wav", 48_000, values)
    written = annotate(path)
    assert len(list(tmp_path.iterdir())) == 2
    assert np.array_equal(valid(written).read_samples(), open_capture(path).read())


@pytest.mark.parametrize("source", ["array", "real array", "archive", "elsewhere"])
def test_samples_are_copied_where_metadata_cannot_point_at_them(source, recording, tmp_path):
    path, target = recording, tmp_path / "out" / "y.sigmf-meta"
    expected = SAMPLES.real[1:] if source == "real array" else SAMPLES
    if "array" in source:
        np.save(path := tmp_path / "a.npy", expected)
    elif source == "archive":
        with tarfile.open(path := tmp_path / "a.sigmf", "w") as archive:
            for suffix in (".sigmf-meta", ".sigmf-data"):
                archive.add(recording.with_suffix(suffix), f"a/a{suffix}")
    for _ in range(2):
        assert np.array_equal(valid(annotate(path, target=target)).read_samples(), expected)
    assert labels(target) == (["QPSK", "OOK"] if "array" in source else ["QPSK", "theirs", "OOK"])
    if source != "elsewhere":
        with pytest.raises(InputError, match="cannot be annotated in place"):
            annotate(path, in_place=True)


def test_indices_count_from_the_recordings_offset(tmp_path):
    path = write_sigmf(tmp_path / "x", SAMPLES, captures=[{"sample_start": 7000}], offset=7000)
    written = annotate(path)
    assert json.loads(written.read_text())["annotations"][0]["core:sample_start"] == 7100
    assert open_capture(written).annotations[0].start == 100


def test_extensions_as_early_recorders_list_them_are_kept(tmp_path):
    written = annotate(write_sigmf(tmp_path / "x", SAMPLES, extensions={"antenna": "optional"}))
    assert json.loads(written.read_text())["global"]["core:extensions"].keys() == {
        "antenna",
        "modrec",
    }


def test_guesses_do_not_become_the_labels_of_a_class_folder(tmp_path):
    (tmp_path / "8PSK").mkdir()
    SAMPLES.tofile(path := tmp_path / "8PSK" / "x.cf32")
    annotate(path, [burst(0, len(SAMPLES))])
    frames = open_frames(tmp_path, default_length=100)
    assert (frames.classes, len(frames)) == (("8PSK",), 20)


def test_other_files_are_not_replaced(recording, tmp_path):
    SAMPLES.tofile(raw := tmp_path / "day.1.cf32")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "y.sigmf-data").write_text("precious")
    for path, choices, message in [
        (recording, {"target": recording, "overwrite": True}, "give --in-place"),
        (raw, {"in_place": True}, "day.1.sigmf-meta exists"),
        (raw, {"target": tmp_path / "out" / "y.sigmf-meta"}, "y.sigmf-data exists"),
        (raw, {"target": tmp_path / "y.json"}, "must end in .sigmf-meta"),
        (raw, {"target": raw / "y.sigmf-meta"}, "cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            annotate(path, **choices)
    assert labels(recording) == ["theirs"]


def test_metadata_too_large_to_open_again_is_not_written(recording, monkeypatch):
    monkeypatch.setattr(annotations, "LARGEST_METADATA", 2000)
    with pytest.raises(InputError, match="divide the recording"):
        annotate(recording, BURSTS * 20, in_place=True)
    assert labels(recording) == ["theirs"]
