import h5py
import numpy as np
import pytest
import scipy.io


def save_mat73(path, array):
    """Lay a variable out as MATLAB's `save -v7.3` does: reversed axes, real and imag fields."""
    stored = array.T
    if np.iscomplexobj(array):
        stored = np.empty(stored.shape, [("real", array.real.dtype), ("imag", array.real.dtype)])
        stored["real"], stored["imag"] = array.T.real, array.T.imag
    with h5py.File(path, "w", userblock_size=512) as file:
        dataset = file.create_dataset("x", data=stored, compression="gzip")
        dataset.attrs["MATLAB_class"] = np.bytes_("double")
        file.create_group("#refs#")["a"] = [1.0]
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file["x"] = array


SAVERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big_endian.npy": lambda path, x: np.save(path, x.astype(x.dtype.newbyteorder(">"))),
    "stored.npz": lambda path, x: np.savez(path, x=x),
    "compressed.npz": lambda path, x: np.savez_compressed(path, x=x),
    "v6.mat": lambda path, x: scipy.io.savemat(path, {"x": x}),
    "v7.mat": lambda path, x: scipy.io.savemat(path, {"x": x}, do_compression=True),
    "v73.mat": save_mat73,
    "plain.h5": save_hdf5,
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    """Save one array in each binary format in turn, and return the file's path."""

    def save(array):
        SAVERS[request.param](tmp_path / request.param, array)
        return tmp_path / request.param

    return save
