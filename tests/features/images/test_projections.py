import numpy as np
import pytest
from skimage import transform

from modrec.features.images.hough import hough
from modrec.features.images.projections import fan_beam, radon
from modrec.features.registry import extractor
from modrec.signals.constellations import CONSTELLATIONS

SIZE, X, Y, SIGMA = 65, 9.0, -5.0, 4.0


def blob():
    y, x = np.indices((SIZE, SIZE)) - SIZE // 2
    return np.exp(-((x - X) ** 2 + (y - Y) ** 2) / (2 * SIGMA**2)).astype(np.float32)


def blob_integral(offset, angle):
    miss = offset - X * np.cos(angle) - Y * np.sin(angle)
    return np.sqrt(2 * np.pi) * SIGMA * np.exp(-(miss**2) / (2 * SIGMA**2))


def test_radon_gives_a_gaussians_line_integrals():
    offsets = (np.arange(52)[:, None] - 25.5) * SIZE / 52
    expected = blob_integral(offsets, np.arange(12) * np.pi / 12)
    np.testing.assert_allclose(radon(blob()[None], 52, 12)[0], expected, atol=0.02 * expected.max())


def test_radon_agrees_with_scikit_image_across_blocks_of_frames():
    y, x = np.indices((SIZE, SIZE)) - SIZE // 2
    images = np.array([np.roll(blob(), n % 7, 0) * (x**2 + y**2 < 900) for n in range(70)])
    ours = radon(images, SIZE, 20)
    for frame in (0, 33, 69):
        theirs = transform.radon(images[frame, ::-1], np.arange(20) * 9)  # Its y runs upwards.
        np.testing.assert_allclose(ours[frame], theirs, atol=0.01 * theirs.max())


def test_radon_repeats_after_a_half_turn_and_after_a_quarter_only_for_square_symmetry():
    def quarters(name):
        points = CONSTELLATIONS[name][None].astype(np.complex64) * np.exp(0.1j)
        whole = extractor({"name": "radon", "degrees": 360})(points)[0, 0]
        np.testing.assert_allclose(whole[:, :16], whole[::-1, 16:], atol=1e-4)
        return abs(whole[:, :8] - whole[:, 8:16]).max() / whole.max()

    assert max(quarters("QPSK"), quarters("16QAM")) < 1e-4
    assert min(quarters("BPSK"), quarters("8QAM")) > 0.5


def test_singular_values_hold_the_transforms_energy_and_ignore_a_quarter_turn():
    points = CONSTELLATIONS["8QAM"][None].astype(np.complex64)
    svd = extractor({"name": "radon-svd", "values": 32})
    energy = np.square(extractor("radon")(points)).sum()
    assert np.square(svd(points)).sum() == pytest.approx(energy, rel=1e-4)
    np.testing.assert_allclose(svd(points * 1j), svd(points), atol=1e-3)


@pytest.mark.parametrize("distance", [1.5, 4])
def test_fan_beam_rays_are_the_lines_that_its_geometry_gives(distance):
    rays = (np.arange(64)[:, None] - 31.5) * 2 * np.arcsin(1 / distance) / 64
    sources = np.arange(12) * 2 * np.pi / 12
    expected = blob_integral(distance * SIZE / 2 * np.sin(rays), sources + rays)
    got = fan_beam(blob()[None], 64, 12, distance)[0]
    np.testing.assert_allclose(got, expected, atol=0.025 * expected.max())


@pytest.mark.parametrize(("size", "frames"), [(16, 300), (21, 3), (128, 9)])
def test_hough_votes_equal_scikit_images(size, frames):
    lit = np.random.default_rng(0).random((frames, size, size)) < 0.3
    lit[0] = True  # The most votes that a line can have.
    votes, angles = hough(lit, 16), np.arange(16) * np.pi / 16
    offsets = np.arange(votes.shape[1]) - votes.shape[1] // 2
    for frame in (0, 1, frames - 1):
        # Its origin is a corner, so each quadrant goes there in turn, with its angles mirrored.
        expected = np.zeros(votes.shape[1:])
        y, x = np.indices((size, size)) - size // 2
        for sx, sy in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            chosen = lit[frame] & ((x >= 0) == (sx > 0)) & ((y >= 0) == (sy > 0))
            quadrant = np.zeros((size, size), bool)
            quadrant[abs(y[chosen]), abs(x[chosen])] = True
            mirrored = np.arctan2(sy * np.sin(angles), sx * np.cos(angles))
            theirs, _, distances = transform.hough_line(quadrant, mirrored)
            expected += theirs[np.searchsorted(distances, offsets)]
        np.testing.assert_array_equal(votes[frame], expected)
