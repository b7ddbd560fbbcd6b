"""One script that writes a series with either library, and one that reads any series into plain values."""

import json

import numpy as np
import pytest

# The name of the series, and its encoding.
ENCODINGS = [
    ("run.bp5", "variable_based"),
    ("run.bp5", "group_based"),
    ("run_%02T.bp5", "file_based"),
    ("run.h5", "group_based"),
    ("run_%06T.h5", "file_based"),
]
INDICES = [0, 10, 20, 35]
every_encoding = pytest.mark.parametrize(("name", "encoding"), ENCODINGS)


def config(encoding, **more):
    return json.dumps({"iteration_encoding": encoding, **more})


def put(io, component, values):
    component.reset_dataset(io.Dataset(values.dtype, values.shape))
    component.store_chunk(values)


def field(index):
    return np.arange(24.0).reshape(4, 6) + index


def fill(io, iteration, index):
    iteration.time, iteration.dt, iteration.time_unit_SI = index * 0.5, 0.5, 1e-15
    iteration.set_attribute("is_even", index % 2 == 0)
    iteration.set_attribute("labels", ["a", "bcd", str(index)])
    iteration.set_attribute("counts", np.array([index, -1], "i4"))
    for name in ["E", "rho", "psi", "vacuum"] + ["guest"] * (index == 10):
        mesh = iteration.meshes[name]
        mesh.axis_labels, mesh.grid_spacing, mesh.grid_global_offset = ["y", "x"], [0.5, 0.25], [0.0, index]
        mesh.unit_dimension = {io.Unit_Dimension.M: 1, io.Unit_Dimension.T: -3}
    x, y = iteration.meshes["E"]["x"], iteration.meshes["E"]["y"]
    x.reset_dataset(io.Dataset(np.dtype("f8"), [4, 6]))
    x[:1], x[1:] = field(index)[:1], field(index)[1:]
    x.set_attribute("position", np.array([0.5, 0.0]))
    x.unit_SI = 3.0
    y.reset_dataset(io.Dataset(np.dtype("f4"), [4, 6]))
    y.make_constant(np.float32(index))
    put(io, iteration.meshes["rho"], np.full((2, index + 1), index, "i2"))
    put(io, iteration.meshes["psi"], field(index) * 1j)
    iteration.meshes["vacuum"].make_empty(np.dtype("u4"), 2)
    if index == 10:
        put(io, iteration.meshes["guest"], np.ones((1, 1), "f4"))

    electrons, count = iteration.particles["e"], index + 3
    for axis in "xy":
        put(io, electrons["position"][axis], np.linspace(0, 1, count))
        electrons["positionOffset"][axis].reset_dataset(io.Dataset(np.dtype("f8"), [count])).make_constant(
            0.5
        )
    put(io, electrons["id"], np.arange(count, dtype="u8"))
    patches = electrons.particle_patches
    for name, value in [("numParticles", count), ("numParticlesOffset", 0)]:
        patches[name].reset_dataset(io.Dataset(np.dtype("u8"), [1]))
        patches[name].store(0, np.uint64(value))
    for component in [patches[name][axis] for name in ["offset", "extent"] for axis in "xy"]:
        component.reset_dataset(io.Dataset(np.dtype("f4"), [1]))
        component.store(0, np.float32(index))


def write(io, path, encoding, access="create_linear", indices=INDICES, **options):
    series = io.Series(str(path), getattr(io.Access, access), config(encoding, **options))
    series.author = "A. Physicist <a@example.org>"
    for index in indices:
        iteration = series.snapshots()[index]
        fill(io, iteration, index)
        iteration.close()
    series.close()


def attributes(thing):
    passed = {"snapshot", "date", "software", "softwareVersion", "iterationFormat"}
    return {name: thing.get_attribute(name) for name in thing.attributes if name not in passed}


def component_contents(component):
    values = None if component.empty else component.load_chunk()
    component.series_flush()
    facts = (component.shape, str(component.dtype), component.constant, component.unit_SI)
    return attributes(component), facts, None if values is None else values.tolist()


def record_contents(records):
    return {
        name: (attributes(record), {key: component_contents(part) for key, part in record.items()})
        for name, record in records.items()
    }


def contents(iteration):
    particles = {
        name: (attributes(species), record_contents(species), record_contents(species.particle_patches))
        for name, species in iteration.particles.items()
    }
    return attributes(iteration), record_contents(iteration.meshes), particles


def read(io, path, access="read_only"):
    series = io.Series(str(path), getattr(io.Access, access))
    if access == "read_linear":
        found = {each.iteration_index: contents(each) for each in series.read_iterations()}
    else:
        found = {
            index: contents(series.iterations[index].open()) for index in reversed(list(series.iterations))
        }
    series.close()
    return found
