import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, spatial

import modrec
from modrec.errors import InputError
from modrec.features.host import HostFrontEnd
from modrec.features.images import diagrams
from modrec.features.registry import EXTRACTORS, extractor
from modrec.signals import preset, synthesise
from tests.support.board_python import board_python

IMAGES = [name for name, place in EXTRACTORS.items() if place.startswith("images.")]


def cloud(frames, length):
    pairs = np.random.default_rng(0).standard_normal((frames, 2 * length), np.float32)
    return pairs.view(np.complex64) * np.float32(np.sqrt(0.5))


def histogram(points, size, reach):
    return np.histogram2d(points.imag, points.real, size, [[-reach, reach]] * 2)[0]


def test_the_constellation_is_numpys_histogram_without_the_points_beyond_it():
    frames = cloud(3, 500)
    counts = diagrams.count_points(frames, 12, 1.5)
    np.testing.assert_array_equal(counts, [histogram(x, 12, 1.5) for x in frames])
    assert counts.sum() < frames.size


def test_the_pseudo_constellation_counts_every_ordered_pair():
    frames = cloud(60, 75)
    expected = [histogram((x[:, None] - x)[~np.eye(75, dtype=bool)], 16, 6) for x in frames]
    counts = diagrams.count_differences(frames, 16, 6)
    assert counts[0].sum() == 75 * 74
    assert abs(counts - expected).sum() <= 8  # A point on an edge may round either way.


def test_the_pseudo_constellation_of_bpsk_has_three_spots_and_uses_only_its_first_symbols():
    frames = np.concatenate([np.resize([1, -1], (1, 10)), cloud(1, 90)], axis=1)
    image = extractor({"name": "pseudo-constellation", "symbols": 10, "size": 15})(frames)[0, 0]
    spots = np.argwhere(image > 0.6 * image.max())
    assert spots.tolist() == [[7, 2], [7, 7], [7, 12]]
    assert (image[7, 7] / image[7, 2]) ** 2 == pytest.approx(40 / 25, rel=1e-4)


def test_blurs_are_scipys_gaussians():
    images = diagrams.count_points(cloud(2, 100), 16, 2)
    for sigma, got in zip((0.5, 2), diagrams.blurred(images, (0.5, 2)).swapaxes(0, 1), strict=True):
        expected = ndimage.gaussian_filter(images, (0, sigma, sigma), mode="constant")
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_contour_stellar_colours_follow_each_points_neighbours():
    places = np.random.default_rng(1).binomial(15, 0.5, (200, 2))
    counts = np.zeros((1, 16, 16), np.float32)
    np.add.at(counts[0], tuple(places.T), 1)
    near = spatial.KDTree(places).query_ball_point(places, 2, p=np.inf, return_length=True)
    blue_green_yellow = np.array([[0, 0, 1], [0, 1, 0], [1, 1, 0]])
    expected = [np.interp(near / near.max(), [0, 0.5, 1], part) for part in blue_green_yellow.T]
    image = diagrams.colour_by_density(counts, 2)[0]
    np.testing.assert_allclose(image[:, places[:, 0], places[:, 1]], expected, atol=1e-6)
    assert not image[:, counts[0] == 0].any()


@pytest.mark.parametrize("name", [*IMAGES, "polar"])
def test_features_depend_on_their_own_frame_alone_and_not_on_its_gain(name):
    front_end = HostFrontEnd.from_dict({"host": {"name": name, "on": "samples"}})
    frames = cloud(5, 555)
    frames[2] = 0
    together = front_end(frames)
    assert np.isfinite(together).all()
    assert not np.allclose(together[0], together[1])
    np.testing.assert_allclose(front_end(frames[4:] * 2.0**-20), together[4:], atol=1e-3)


def test_a_boards_older_numpy_and_scipy_draw_the_same_images(tmp_path):
    frames = synthesise(preset("quickstart").changed(snrs=[20]), 0, 0, 24).x
    names = [name for name in IMAGES if name != "hough"]  # That needs Numba.
    made = {name: HostFrontEnd.from_dict({"host": name}).fitted(frames) for name in names}
    np.save(tmp_path / "frames.npy", frames)
    script = """
import json, sys, numpy as np
from modrec.features.host import HostFrontEnd
tables, frames = json.loads(sys.argv[1]), np.load("frames.npy")
np.savez("theirs.npz", **{name: HostFrontEnd.from_dict(tables[name])(frames) for name in tables})
"""
    tables = json.dumps({name: front_end.to_dict() for name, front_end in made.items()})
    path = {"PYTHONPATH": str(Path(modrec.__file__).parents[1])}
    subprocess.run([board_python(), "-B", "-c", script, tables], cwd=tmp_path, env=path, check=True)
    with np.load(tmp_path / "theirs.npz") as theirs:
        for name, front_end in made.items():
            assert np.isclose(theirs[name], front_end(frames), atol=0.01).mean() > 0.99, name


def test_polar_sequences_are_i_q_amplitude_and_phase():
    sequence = extractor("polar")(np.array([[3 + 4j, -1j]], np.complex64))[0]
    np.testing.assert_allclose(sequence.T, [[3, 4, 5, 0.927295], [0, -1, 1, -np.pi / 2]], 1e-5)


def test_sizes_have_limits():
    with pytest.raises(InputError, match="hough: size must be a whole number from 8 to 128"):
        extractor({"name": "hough", "size": 129})
    with pytest.raises(InputError, match="it needs 64 samples or symbols a frame, and has 32"):
        extractor("wigner-ville")(cloud(1, 32))
