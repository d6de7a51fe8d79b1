"""The speed of each vector front end, and of four kernels beside other libraries.

    python benchmarks/features.py

Times are CPU time on one thread, the best of three.
"""

import timeit
from time import process_time

import numpy as np
import pywt
from scipy import special, stats
from skimage.restoration import denoise_wavelet
from sklearn.cluster import KMeans

from modrec.classical.distribution import axis_cdfs, distances
from modrec.classical.hypotheses import NOISE_POWERS
from modrec.classical.likelihood import Grid, polar_harmonics
from modrec.features.host import HostFrontEnd, levelled
from modrec.features.registry import extractor
from modrec.features.wavelets import shrunk
from modrec.signals import preset, synthesise
from modrec.signals.constellations import CONSTELLATIONS

FRONT_ENDS = (
    *("symbols", "cumulants", "moments", "instantaneous", "zero-crossings", "cepstrum"),
    *("fft-peaks", "cyclic", "wavelets", "amplitude-histogram", "index-histogram"),
    *("ppm-integrals", "gaussian-clusters", "subtractive-clusters", "baker"),
)
POINTS = CONSTELLATIONS["16QAM"]


def per_second(work, frames):
    times = timeit.repeat(lambda: work(frames), timer=process_time, repeat=3, number=1)
    return len(frames) / min(times)


def pairs(values):
    return np.column_stack([values.real, values.imag])


def direct_likelihood(symbols):
    """One SNR of the grid's 39, at each of its 64 phases."""
    turned = POINTS * np.exp(2j * np.pi * np.arange(64) / 256)[:, None, None]
    return special.logsumexp(-(abs(symbols[:, None] - turned) ** 2) / 0.1, axis=2).sum(axis=1)


def kernels():
    """Name, ours on a batch, the peer, and its work on one frame."""
    grid, cdfs = Grid(POINTS), axis_cdfs(POINTS.real)[:1]
    clusters = extractor({"name": "gaussian-clusters", "templates": ["16QAM"], "rounds": 3})
    levels = np.unique(POINTS.real) * np.sqrt(1 - NOISE_POWERS[0])

    def cdf(values):
        return special.ndtr((values[:, None] - levels) / np.sqrt(NOISE_POWERS[0] / 2)).mean(axis=1)

    def denoised(x):
        return pywt.waverec(shrunk(pywt.wavedec(x.real, "db4", level=4), "bayes", 1024), "db4")

    yield (
        *("Wavelet denoising", denoised, "scikit-image"),
        lambda x: denoise_wavelet(x.real, wavelet="db4", wavelet_levels=4),
    )
    yield (
        *("Kolmogorov-Smirnov distance", lambda x: distances(x.real, cdfs), "SciPy"),
        lambda x: stats.ks_1samp(x.real, cdf, method="asymp"),
    )
    yield (
        *("k-means on 16QAM", clusters, "scikit-learn"),
        lambda x: KMeans(16, init=pairs(POINTS), max_iter=3).fit(pairs(x)),
    )
    yield (
        *("16QAM's likelihood at 64 phases", lambda x: grid.likelihoods(polar_harmonics(x))),
        *("SciPy", direct_likelihood),
    )


def main():
    lengths = (1024, 16384)
    print("Front end", *(f"frames/s at {length}" for length in lengths), sep=" | ")
    sets = [
        synthesise(preset("quickstart").changed(length=n, snrs=[20]), 0, 0, (1 << 19) // n).x
        for n in lengths
    ]
    receiver = HostFrontEnd.from_dict({"host": ["symbols"]}).fitted(sets[0]).receiver.to_dict()
    for name in FRONT_ENDS:
        front_end = HostFrontEnd.from_dict({"host": [name], "receiver": receiver})
        print(name, *(f"{per_second(front_end, x):,.0f}" for x in sets), sep=" | ")

    signals = preset("psk-qam").changed(classes=["16QAM"], snrs=[15], length=1024)
    symbols = levelled(synthesise(signals, 0, 0, 256).x)
    print("\nKernel | frames/s | Peer | frames/s | Ratio")
    for name, ours, peer, theirs in kernels():
        fast = per_second(ours, symbols)
        slow = per_second(lambda x, work=theirs: list(map(work, x)), symbols[:12])
        print(f"{name} | {fast:,.0f} | {peer} | {slow:,.0f} | {fast / slow:.1f}")


if __name__ == "__main__":
    main()
