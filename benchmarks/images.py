"""Image transforms on a batch, beside scikit-image and tftb a frame at a time.

    pip install --no-deps tftb
    python benchmarks/images.py

tftb asks for NumPy 1, and runs on 2. Times are CPU time on one thread, the best of three.
"""

import argparse
import time

import numpy as np
from scipy import ndimage
from scipy.signal import windows
from skimage import transform
from tftb.processing import smoothed_pseudo_wigner_ville

from modrec.datasets.synthetic import preset_frames
from modrec.features.images import diagrams, hough, projections, time_frequency

FAN_DISTANCE = 2.0


def microseconds(work, frames):
    times = []
    for _ in range(3):
        started = time.process_time()
        work(frames)
        times.append(time.process_time() - started)
    return min(times) / len(frames) * 1e6


def fan_by_rebinning(size):
    """scikit-image has no fan beam, so its parallel beams are rebinned, as MATLAB does it."""
    degrees = np.arange(size) * 180 / size
    rays = (np.arange(size) - (size - 1) / 2)[:, None] * 2 * np.arcsin(1 / FAN_DISTANCE) / size
    angles = (np.arange(size) * 2 * np.pi / size + rays) % (2 * np.pi)
    offsets = FAN_DISTANCE * size / 2 * np.sin(rays) * np.where(angles < np.pi, 1, -1)
    places = [offsets + size // 2, angles % np.pi * size / np.pi]
    return lambda image: ndimage.map_coordinates(transform.radon(image, degrees), places, order=1)


def cases(frames, size):
    """Name, inputs, ours on a batch, the peer, and the peer's work on one frame."""
    counts = diagrams.count_points(frames, size, 2.0)
    y, x = np.indices((size, size)) - size // 2
    counts *= x**2 + y**2 <= (size // 2) ** 2  # scikit-image is quickest within the circle.
    degrees = np.arange(size) * 180 / size
    radians = np.radians(degrees)
    yield (
        *("Radon", counts, lambda batch: projections.radon(batch, size, size)),
        *("scikit-image", lambda image: transform.radon(image, degrees)),
    )
    yield (
        *("Fan-beam", counts, lambda batch: projections.fan_beam(batch, size, size, FAN_DISTANCE)),
        *("scikit-image", fan_by_rebinning(size)),
    )
    yield (
        *("Hough", counts > 0, lambda batch: hough.hough(batch, size)),
        *("scikit-image", lambda image: transform.hough_line(image, radians)),
    )
    hop = frames.shape[1] // size
    smoothing, lags, instants = windows.hamming(31), windows.hamming(size - 1), np.arange(size)
    yield (
        *("Wigner-Ville", frames),
        lambda batch: time_frequency.wigner_ville(batch, smoothing, lags, size, hop),
        "tftb",
        lambda x: smoothed_pseudo_wigner_ville(x, instants * hop + hop // 2, size, smoothing, lags),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--frames", type=int, default=512)
    arguments = parser.parse_args()
    planes = preset_frames("vlc-qam", arguments.frames, 0).read(np.arange(arguments.frames))
    frames = (planes[:, 0] + 1j * planes[:, 1]).astype(np.complex64)
    print(
        "| Transform | Side | modrec, µs a frame | Peer | Peer, µs | Ratio |\n" + "|---" * 6 + "|"
    )
    for size in arguments.sizes:
        for name, inputs, ours, peer, theirs in cases(frames, size):
            # The Hough peer's time depends on the picture, and is short enough to take them all.
            some = inputs if name == "Hough" else inputs[: 4 if peer == "tftb" else 25]
            own = microseconds(ours, inputs)
            other = microseconds(lambda batch, one=theirs: [one(x) for x in batch], some)
            print(f"| {name} | {size} | {own:,.1f} | {peer} | {other:,.0f} | {other / own:.1f} |")


if __name__ == "__main__":
    main()
