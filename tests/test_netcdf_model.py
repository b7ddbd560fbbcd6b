"""Esker and netCDF4-python take turns editing one file, and both must read what a model in memory holds."""

import copy
import random
from dataclasses import dataclass, field

import esker.netcdf
import h5py
import netCDF4
import numpy as np
import pytest
from conftest import esker as program
from netcdf_comparison import FORMATS, LIBRARIES, assert_same, attributes, facts
from processes import child, in_child

CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8", "S1"]
WIDE_TYPES = [*CLASSIC_TYPES, "u1", "u2", "u4", "i8", "u8"]
TYPES = {"NETCDF4": [*WIDE_TYPES, str], "NETCDF3_64BIT_DATA": WIDE_TYPES}


@dataclass(eq=False)
class Dimension:
    name: str
    length: int
    unlimited: bool


@dataclass(eq=False)
class Variable:
    name: str
    axes: list
    dtype: object
    fill: object
    written: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)

    def values(self):
        array = np.full(
            [axis.length for axis in self.axes], self.fill, "O" if self.dtype is str else self.dtype
        )
        for place, value in self.written.items():
            array[place] = value
        return array


@dataclass(eq=False)
class Group:
    name: str
    parent: object = None
    dimensions: list = field(default_factory=list)
    variables: list = field(default_factory=list)
    groups: list = field(default_factory=list)
    attributes: dict = field(default_factory=dict)

    def everything(self):
        return [self, *(below for inner in self.groups for below in inner.everything())]

    def visible(self):
        return self.dimensions + (self.parent.visible() if self.parent else [])

    def within(self, file):
        return self.parent.within(file).groups[self.name] if self.parent else file


def values(rng, dtype, shape):
    numbers = np.asarray(np.random.default_rng(rng.getrandbits(32)).integers(1, 99, shape))
    return numbers.astype("U2").astype("O") if dtype is str else numbers.astype(dtype)


class Turn:
    """One library's edits, each made to the file and to the model."""

    def __init__(self, rng, file, root, is_esker):
        self.rng, self.file, self.root, self.is_esker = rng, file, root, is_esker
        # netCDF-C damages netCDF-4 files when a change makes or parts namesakes, so it is spared those.
        self.is_fragile = not is_esker and file.disk_format == "HDF5"
        self.types = TYPES.get(file.data_model, CLASSIC_TYPES)

    def edit(self):
        group = self.rng.choice(self.root.everything())
        edits = [self.add_dimension, self.add_group, self.rename_group, self.rename_dimension, self.sync]
        edits += 2 * [
            self.add_coordinate,
            self.add_variable,
            self.rename_variable,
            self.edit_attribute,
        ] + 4 * [self.write]
        self.rng.choice(edits)(group, group.within(self.file))

    def name(self, namesakes=(), taken=()):
        """A new name, or else one that makes a dimension and a variable namesakes."""
        free = sorted({each.name for each in namesakes} - {each.name for each in taken})
        if free and self.rng.random() < 0.5:
            return self.rng.choice(free)
        return f"n{self.rng.getrandbits(32):08x}é"

    def delicate(self, namesakes):
        return [] if self.is_fragile else namesakes

    def settle(self):
        """netCDF-C safely renames or deletes only what it has written out."""
        if self.is_fragile:
            self.file.sync()

    def sync(self, group, real):
        self.file.sync()

    def add_group(self, group, real):
        if self.file.data_model == "NETCDF4":
            group.groups.append(Group(self.name(), group))
            real.createGroup(group.groups[-1].name)

    def rename_group(self, group, real):
        if group.parent:
            name = self.name()
            self.settle()
            real.parent.renameGroup(group.name, name)
            group.name = name

    def add_dimension(self, group, real):
        room = self.file.data_model == "NETCDF4" or not any(each.unlimited for each in group.dimensions)
        length = 0 if room and self.rng.random() < 0.4 else self.rng.randint(1, 5)
        name = self.name(self.delicate(group.variables), group.dimensions)
        real.createDimension(name, length)
        group.dimensions.append(Dimension(name, length, length == 0))

    def add_variable(self, group, real):
        rng, visible = self.rng, group.visible()
        fixed = [each for each in visible if not each.unlimited]
        axes = [rng.choice(visible)] if visible and rng.random() < 0.9 else []
        axes += rng.choices(fixed, k=rng.randint(0, 2)) if fixed and axes else []
        name = self.name(self.delicate(group.dimensions), group.variables)
        dtype, options = rng.choice(self.types), {}
        if axes and dtype is not str and rng.random() < 0.5:
            options = {"zlib": True, "chunksizes": [rng.randint(1, max(axis.length, 1)) for axis in axes]}
        default = "" if dtype is str else netCDF4.default_fillvals[dtype]
        variable = Variable(name, axes, dtype, default)
        if rng.random() < 0.4:
            variable.fill = options["fill_value"] = values(rng, dtype, ())[()]
            variable.attributes["_FillValue"] = bytes(variable.fill) if dtype == "S1" else variable.fill
        real.createVariable(name, dtype, [axis.name for axis in axes], **options)
        group.variables.append(variable)

    def add_coordinate(self, group, real):
        taken = {each.name for each in group.variables}
        if bare := [each for each in group.dimensions if each.name not in taken]:
            axis = self.rng.choice(bare)
            self.settle()
            real.createVariable(axis.name, "i4", [axis.name])
            group.variables.append(Variable(axis.name, [axis], "i4", netCDF4.default_fillvals["i4"]))

    def rename(self, members, others, action):
        if members:
            member = self.rng.choice(members)
            namesakes = [each for each in others if each.name == member.name]
            if namesakes == self.delicate(namesakes):
                name = self.name(self.delicate(others), members)
                self.settle()
                action(member.name, name)
                member.name = name

    def rename_dimension(self, group, real):
        self.rename(group.dimensions, group.variables, real.renameDimension)

    def rename_variable(self, group, real):
        if not self.is_fragile:
            self.rename(group.variables, group.dimensions, real.renameVariable)
        elif group.variables and not group.variables[-1].axes:
            # netCDF-C mishandles the first axis, and the variables that come later.
            self.rename(group.variables[-1:], group.dimensions, real.renameVariable)

    def edit_attribute(self, group, real):
        rng = self.rng
        owner = rng.choice([group, *group.variables])
        target = real if owner is group else real.variables[owner.name]
        for _ in range(rng.choice([1, 1, 12])):
            names = sorted(set(owner.attributes) - {"_FillValue"})
            old = rng.choice(names) if names and rng.random() < 0.5 else None
            if old:
                self.settle()
            if old and rng.random() < 0.3:
                target.delncattr(old)
                del owner.attributes[old]
            elif old and rng.random() < 0.5:
                target.renameAttribute(old, new := self.name())
                owner.attributes[new] = owner.attributes.pop(old)
            else:
                dtype, name = rng.choice(self.types), old or self.name()
                value = "text " * rng.randint(1, 200)
                if dtype not in (str, "S1"):
                    value = values(rng, dtype, rng.choice([(), 2, 40]))[()]
                target.setncattr(name, value)
                owner.attributes[name] = value

    def write(self, group, real):
        if not group.variables:
            return
        rng, variable = self.rng, self.rng.choice(group.variables)
        key = []
        for axis in variable.axes:
            room = axis.length + 3 * axis.unlimited
            start = rng.randrange(room)
            key.append(range(start, rng.randint(start + 1, room), rng.choice([1, 1, 2])))
            axis.length = max(axis.length, key[-1][-1] + 1)
        block = values(rng, variable.dtype, [len(along) for along in key])
        index = tuple(slice(along[0], along[-1] + 1, along.step) for along in key)
        real.variables[variable.name][index or ...] = block if key else block[()]
        for place in np.ndindex(block.shape):
            variable.written[tuple(along[at] for along, at in zip(key, place, strict=True))] = block[place]


def by_name(members):
    return dict(sorted(members.items()))


def assert_holds(real, group):
    """netCDF-C may reorder what it renames, so order is checked apart."""
    assert_same(by_name(attributes(real)), by_name(group.attributes))
    lengths = {name: (len(each), each.isunlimited()) for name, each in real.dimensions.items()}
    assert lengths == {each.name: (each.length, each.unlimited) for each in group.dimensions}
    assert set(real.variables) == {each.name for each in group.variables}
    for variable in group.variables:
        found = real.variables[variable.name]
        found.set_auto_maskandscale(False)
        assert found.dimensions == tuple(axis.name for axis in variable.axes)
        assert_same(by_name(attributes(found)), by_name(variable.attributes))
        np.testing.assert_array_equal(found[...], variable.values(), variable.name)
    assert set(real.groups) == {each.name for each in group.groups}
    for inner in group.groups:
        assert_holds(real.groups[inner.name], inner)


def order(group):
    groups = {name: order(inner) for name, inner in group.groups.items()}
    return list(group.dimensions), list(group.variables), groups


def make_doomed_edits(rng, file, root):
    turn = Turn(rng, file, copy.deepcopy(root), True)
    for _ in range(8):
        turn.edit()


def drop_some_edits(rng, file, root):
    with pytest.raises(InterruptedError), file.transaction():
        make_doomed_edits(rng, file, root)
        raise InterruptedError


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("format", FORMATS)
def test_turns(tmp_path, format, seed):
    rng, path, root = random.Random(f"{format} {seed}"), tmp_path / "turns.nc", Group("/")
    for number in range(6):
        library = LIBRARIES[(number + seed) % 2]
        with library.Dataset(path, "a" if number else "w", format=format) as file:
            file.latest_turn = root.attributes["latest_turn"] = np.int32(number)
            turn = Turn(rng, file, root, library is esker.netcdf)
            for step in range(20):
                turn.edit()
                if turn.is_esker and step == 10:
                    drop_some_edits(rng, file, root)
            if turn.is_esker:
                assert_holds(file, root)
            listed = file.ncattrs(), order(file)
        for reader in LIBRARIES:
            with reader.Dataset(path) as file:
                assert_holds(file, root)
                assert not turn.is_esker or (file.ncattrs(), order(file)) == listed
    assert_same(*(facts(reader, path) for reader in LIBRARIES))
    program("check", path)


def assert_scales_list_their_users(path):
    named, listed = [], []

    def visit(name, found):
        for axis, scales in enumerate(found.attrs.get("DIMENSION_LIST", [])):
            named.extend((file[scale].name, found.name, axis) for scale in scales)
        listed.extend((found.name, file[user].name, at) for user, at in found.attrs.get("REFERENCE_LIST", []))

    with h5py.File(path) as file:
        file.visititems(visit)
    assert sorted(listed) == sorted(named)


def take_turn(library, rng, path, format, root):
    file = library.Dataset(path, "a" if path.exists() else "w", format=format)
    # This also takes netCDF-C's new classic file out of define mode.
    file.latest_turn = root.attributes["latest_turn"] = library.__name__
    turn = Turn(rng, file, root, library is esker.netcdf)
    for _ in range(20):
        turn.edit()
    return file


def turn_until_killed(pipe, rng, path, format, root):
    """Sends the model of its last commit."""
    file = take_turn(esker.netcdf, rng, path, format, root)
    with file.transaction():
        make_doomed_edits(rng, file, root)
        pipe.send(root)
        pipe.recv()


def stock_turn(rng, path, format, root):
    take_turn(netCDF4, rng, path, format, root).close()
    return root


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC"])
def test_turns_that_end_in_kills(tmp_path, format, seed):
    path, root = tmp_path / "turns.nc", Group("/")
    for number in range(6):
        rng = random.Random(f"{format} {seed} {number}")
        if (number + seed) % 2:
            root = in_child(stock_turn, rng, path, format, root)
        else:
            with child(turn_until_killed, rng, path, format, root) as writer:
                root = writer.receive()
            if format.startswith("NETCDF4"):
                assert_scales_list_their_users(path)
        for reader in LIBRARIES:
            with reader.Dataset(path) as file:
                assert_holds(file, root)
    program("check", path)


def test_stock_changes_a_dimension_of_many_variables_after_a_kill(tmp_path):
    path = tmp_path / "many.nc"

    def write(pipe):
        file = esker.netcdf.Dataset(path, "w")
        file.createDimension("x", 2)
        for number in range(300):
            file.createVariable(f"v{number}", "i4", ["x"])[:] = number
            if number > 280:
                file.sync()
        pipe.send(None)
        pipe.recv()

    def edit():
        with netCDF4.Dataset(path, "a") as file:
            file.createVariable("late", "i4", ["x"])
            file.renameDimension("x", "y")
            file.sync()
            file.createVariable("y", "i4", ["y"])[:] = [5, 6]

    with child(write) as writer:
        writer.receive()
    assert_scales_list_their_users(path)
    in_child(edit)
    assert_scales_list_their_users(path)
    with netCDF4.Dataset(path) as file:
        assert (file["v299"].dimensions, list(file["v299"][:]), list(file["y"][:])) == (
            ("y",),
            [299, 299],
            [5, 6],
        )
    program("check", path)
