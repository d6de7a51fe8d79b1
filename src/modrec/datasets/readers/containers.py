"""Files that hold named arrays: .npy, .npz, HDF5 and MATLAB."""

from __future__ import annotations

import zipfile
from pathlib import Path

from modrec.datasets.capture import Capture
from modrec.datasets.frames import FrameSet
from modrec.datasets.options import ReadOptions
from modrec.datasets.readers.numpy_files import npy_array, npz_arrays
from modrec.datasets.variables import Variables


def read_npy(path: Path, options: ReadOptions) -> FrameSet | Capture:
    return Variables(path, {"X": npy_array(path)}).interpret(options)


def read_npz(path: Path, options: ReadOptions) -> FrameSet | Capture:
    # The archive closes when the last array that may need it has gone.
    return Variables(path, npz_arrays(path, zipfile.ZipFile(path))).interpret(options)


def read_hdf5(path: Path, options: ReadOptions) -> FrameSet | Capture:
    # Here and below: h5py and SciPy are slow to load, and NumPy's files need neither.
    from modrec.datasets.readers.hdf5 import hdf5_arrays

    return Variables(path, hdf5_arrays(path)).interpret(options)


def read_mat(path: Path, options: ReadOptions) -> FrameSet | Capture:
    import h5py

    from modrec.datasets.readers.hdf5 import hdf5_arrays
    from modrec.datasets.readers.matlab import matlab_arrays

    arrays = hdf5_arrays(path) if h5py.is_hdf5(path) else matlab_arrays(path)
    return Variables(path, arrays, from_matlab=True).interpret(options)
