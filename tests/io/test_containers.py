"""MATLAB's cell arrays and struct arrays, and separate real and imaginary parts."""

import h5py
import numpy as np
import pytest
import scipy.io

from cfperf.io.files import DataFile, read_array

BLOCKS = np.random.default_rng(0).random((4, 5, 2, 3))


def create_cell(elements, shape):
    """The `elements` are in column-major order."""
    cell = np.empty(len(elements), object)
    for index, element in enumerate(elements):
        cell[index] = element
    return cell.reshape(shape, order="F")


def create_struct_array(**fields):
    columns = {name: create_cell(values, (1, -1)) for name, values in fields.items()}
    array = np.empty(next(iter(columns.values())).shape, [(name, object) for name in fields])
    for name, column in columns.items():
        array[name] = column
    return array


def write_references(group, name, cell):
    targets = group.file.require_group("#refs#")
    references = np.empty(cell.shape, h5py.ref_dtype)
    for index in np.ndindex(cell.shape):
        references[index] = write_node(targets, f"{name}_{len(targets)}", cell[index]).ref
    return group.create_dataset(name, data=references.T, dtype=h5py.ref_dtype)


def write_node(group, name, value):
    """Store a value as MATLAB's `save -v7.3` does."""
    if isinstance(value, dict):
        node, matlab_class = group.create_group(name), "struct"
        for field, content in value.items():
            write_node(node, field, content)
    elif (value := np.atleast_2d(value)).dtype.names:
        node, matlab_class = group.create_group(name), "struct"
        for field in value.dtype.names:
            write_references(node, field, value[field])
    elif value.dtype == object:
        node, matlab_class = write_references(group, name, value), "cell"
    else:
        node, matlab_class = group.create_dataset(name, data=value.T), "double"
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return node


@pytest.fixture(params=["v7", "v7.3"])
def save_workspace(request, tmp_path):
    def save_workspace(**variables):
        path = tmp_path / "workspace.mat"
        if request.param == "v7":
            scipy.io.savemat(path, variables, do_compression=True)
        else:
            with h5py.File(path, "w") as file:
                for name, value in variables.items():
                    write_node(file, name, value)
        return path

    return save_workspace


@pytest.fixture
def workspace(save_workspace):
    grid = [BLOCKS[..., row, column] for column in range(3) for row in range(2)]
    drops = [BLOCKS[..., 0, column] for column in range(3)]
    return save_workspace(
        grid=create_cell(grid, (2, 3)),
        ragged=create_cell([np.eye(2), np.eye(3)], (1, 2)),
        setup=create_struct_array(beta=drops, params=[{"noise": n} for n in (1.0, 2.0, 3.0)]),
        results={"runs": create_cell([{"beta": drop} for drop in drops], (3, 1))},
        matrix=np.ones((2, 2)),
    )


def test_expressions_select_and_stack_as_in_matlab(workspace):
    expected_arrays = {
        "grid": BLOCKS,
        "grid{:}": BLOCKS,
        "grid{2}": BLOCKS[..., 1, 0],
        "grid{1, 3}": BLOCKS[..., 0, 2],
        "grid{end}": BLOCKS[..., 1, 2],
        "grid{1,2},grid{2,2}": BLOCKS[..., 0, 1] + 1j * BLOCKS[..., 1, 1],
        "ragged{2}": np.eye(3),
        "setup(2).beta": BLOCKS[..., 0, 1],
        "setup.beta": BLOCKS[:, :, 0],
        "setup(3).params.noise": [[3]],
        "setup.params.noise": [[[1, 2, 3]]],
        "results(1).runs{2}.beta": BLOCKS[..., 0, 1],
        "results.runs{:}.beta": BLOCKS[:, :, 0],
    }
    with DataFile(workspace) as file:
        for name, expected in expected_arrays.items():
            np.testing.assert_array_equal(file.find(name).read(), expected, name, strict=False)
            assert file.find(name).shape == np.shape(expected)
        for axis in range(4):
            chunk = file.find("grid").read_range(axis, 1, 2)
            np.testing.assert_array_equal(chunk, BLOCKS.take([1], axis))


def test_every_listed_name_can_be_read(workspace):
    with DataFile(workspace) as file:
        shapes = {variable.name: variable.shape for variable in file.variables() if variable.load}
        assert shapes == {name: file.find(name).read().shape for name in shapes}
    assert set(shapes) == {
        *("grid", "ragged{1}", "ragged{2}", "setup.beta", "setup.params.noise", "matrix"),
        "results.runs{:}.beta",
    }


def test_invalid_expressions_name_the_cause(workspace):
    for name, cause in {
        "grid{0}": "one index from 1",
        "grid{7}": r"shape \(2, 3\)",
        "grid{:,1}": "not an index",
        "ragged": r"ragged\{2\} has shape \(3, 3\)",
        "setup(2)": r"name a field \(setup\(2\).beta",
        "setup.Beta": "did you mean 'setup.beta'",
        "matrix(2)": "only a cell or struct array",
        "matrix,grid{1}": "different shapes",
    }.items():
        with pytest.raises(ValueError, match=cause):
            read_array(workspace, name)


def test_a_cell_array_is_the_default_only_without_other_arrays(save_workspace):
    cell = create_cell([np.eye(2), np.eye(2)], (1, 2))
    assert read_array(save_workspace(cell=cell, noise=1.0)).shape == (2, 2, 2)
    assert read_array(save_workspace(cell=cell, beta=np.ones((3, 4)))).shape == (3, 4)


def test_axes_restore_omitted_axes_and_split_stacked_ones(save_workspace):
    path = save_workspace(h=np.arange(12.0).reshape(6, 2))
    channel = read_array(path, axes="ap*ap_ant=2,user,drop")
    np.testing.assert_array_equal(channel, np.arange(12.0).reshape(3, 2, 2, 1), strict=True)


def test_separate_components_stream(tmp_path):
    with h5py.File(tmp_path / "h.h5", "w") as file:
        file["run/re"], file["run/im"], file["complex"] = BLOCKS, 2 * BLOCKS, 1j * BLOCKS
    with DataFile(tmp_path / "h.h5") as file:
        variable = file.find("run/re, /run/im")
        np.testing.assert_array_equal(variable.load_range(1, 2, 4), BLOCKS[:, 2:4] * (1 + 2j))
        with pytest.raises(ValueError, match="must both be real"):
            file.find("run/re,complex").read()


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_containers_that_matlab_wrote(outside, version):
    assert read_array(outside / f"{version}_cell.mat", "cell{2}").item() == 2.01
    assert read_array(outside / f"{version}_struct.mat", "s2(2).a").item() == 2
    assert read_array(outside / f"{version}_struct.mat", "s2.a").ravel().tolist() == [1, 2]
