"""BP5 datasets as the `adios2` package writes and reads them, and as `esker ls` shows them, in one form."""

import json
from contextlib import contextmanager

import numpy as np
from adios2.bindings import ADIOS, Mode, StepMode, StepStatus
from conftest import esker

DTYPES = {
    **{f"{kind}{bits}_t": f"{kind}{bits}" for kind in ["int", "uint"] for bits in [8, 16, 32, 64]},
    **{"float": "f4", "double": "f8", "float complex": "c8", "double complex": "c16"},
}


@contextmanager
def opened(path, mode, **parameters):
    adios = ADIOS()
    io = adios.DeclareIO("io")
    io.SetEngine("BP5")
    # With threads, blocks that overlap arrive in any order.
    io.SetParameters({"Threads": "1", "MetadataThreads": "1", **parameters})
    engine = io.Open(str(path), mode)
    yield io, engine
    engine.Close()


def put(io, engine, name, values, shape=(), start=()):
    """Writes one block. Without a shape it is a local array, or a scalar."""
    if isinstance(values, str):
        return engine.Put(io.InquireVariable(name) or io.DefineVariable(name), values)
    values = np.asarray(values)
    variable = io.InquireVariable(name) or io.DefineVariable(name, values, shape, start, values.shape)
    if start:
        variable.SetShape(shape)
    if values.ndim:
        variable.SetSelection((start, values.shape))
    return engine.Put(variable, values, Mode.Sync)


def plain(values):
    """Numbers as JSON has them."""
    values = np.asarray(values)
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    return values.tolist()


def exact(kind, value):
    """JSON has the shortest digits that give a float back."""
    return plain(np.asarray(value, "f4")) if kind.startswith("float") else value


def stock_block(engine, variable, number, info):
    kind, scalar = variable.Type(), not variable.Shape() and not variable.Count()
    if kind == "string":
        return {"value": engine.Get(variable, Mode.Sync)}
    if not scalar:
        variable.SetBlockSelection(number)
    count = [] if scalar else [int(length) for length in info["Count"].split(",")]
    values = np.zeros(count, DTYPES.get(kind, "int8"))
    if values.size:
        engine.Get(variable, values, Mode.Sync)
    if scalar:
        return {"value": plain(values)}
    start = [int(at) for at in info["Start"].split(",")] if variable.Shape() else [0] * len(count)
    return {"start": start, "count": count, "values": plain(values.ravel())}


def stock_step(io, engine, step, skip):
    variables, attributes = {}, {}
    for name in set(io.AvailableVariables()) - set(skip):
        variable = io.InquireVariable(name)
        if variable.Sizeof() == 1 and variable.Shape():
            # The package cannot list these blocks, since it takes their minima for text.
            whole = np.zeros(variable.Shape(), DTYPES.get(variable.Type(), "i1"))
            variable.SetSelection(([0] * whole.ndim, whole.shape))
            engine.Get(variable, whole, Mode.Sync)
            variables[name] = (variable.Type(), whole.tolist())
            continue
        infos = engine.BlocksInfo(name, step) if variable.Shape() or variable.Count() else [{}]
        blocks = [stock_block(engine, variable, *numbered) for numbered in enumerate(infos)]
        variables[name] = (variable.Type(), variable.Shape(), blocks)
    for name in io.AvailableAttributes():
        attribute = io.InquireAttribute(name)
        value = attribute.DataString() if attribute.Type() == "string" else plain(attribute.Data())
        attributes[name] = (attribute.Type(), value[0] if attribute.SingleValue() else value)
    return variables, attributes


def stock_steps(path, skip=()):
    """Each step's variables and attributes, as a streaming reader finds them. The dataset must be closed."""
    steps = []
    with opened(path, Mode.Read) as (io, engine):
        while (status := engine.BeginStep(StepMode.Read, 0.0)) == StepStatus.OK:
            steps.append(stock_step(io, engine, len(steps), skip))
            engine.EndStep()
        assert status == StepStatus.EndOfStream
    return steps


def listing(path, *flags):
    return json.loads(esker("ls", "--json", *flags, path).stdout)


def objects(path, step, kind):
    found = listing(path, "--values", "--step", str(step))["objects"]
    return {entry["path"]: entry for entry in found if entry["kind"] == kind}


def our_variable(entry):
    kind, blocks = entry["type"], entry["blocks"]
    if entry["layout"] == "value":
        return kind, [], [{"value": exact(kind, blocks[0]["value"])}]
    blocks = [
        {
            "start": it["start"],
            "count": it["count"],
            "values": exact(kind, it.get("values", [it.get("value")])),
        }
        for it in blocks
    ]
    if kind not in ("char", "int8_t", "uint8_t"):
        return kind, entry["shape"] or [], blocks
    whole = np.zeros(entry["shape"], int)
    for block in blocks:
        place = tuple(
            slice(at, at + length) for at, length in zip(block["start"], block["count"], strict=True)
        )
        whole[place] = np.reshape(block["values"], block["count"])
    return kind, whole.tolist()


def our_step(path, step, skip):
    variables, attributes = {}, {}
    for entry in listing(path, "--values", "--step", str(step))["objects"]:
        if entry["kind"] == "attribute":
            attributes[entry["path"]] = (entry["type"], exact(entry["type"], entry["value"]))
        elif entry["path"] not in skip:
            variables[entry["path"]] = our_variable(entry)
    return variables, attributes


def our_steps(path, skip=()):
    return [our_step(path, step, skip) for step in range(listing(path)["steps"])]
