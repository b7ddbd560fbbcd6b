"""Jobs for netCDF4 or Esker. For each session, a job gets the module and the open file from `yield`."""

import numpy as np

JOBS = {}


def job(function):
    JOBS[function.__name__] = function
    return function


@job
def records():
    _, f = yield
    f.title = "records"
    for name, length in [("time", None), ("member", None), ("y", 4), ("x", 6)]:
        f.createDimension(name, length)
    f.createVariable("time", "f8", ("time",)).units = "days since 2000-01-01"
    f.createVariable("x", "f4", ("x",))[:] = np.arange(6)
    f.createVariable("heat", "f4", ("time", "y", "x"), zlib=True, fill_value=-9)
    f.createVariable("wind", ">i2", ("time", "x"), chunksizes=(1, 2), endian="big", fletcher32=True)
    f.createVariable("spread", "i4", ("time", "member"), chunksizes=(2, 2))
    f.createVariable("brief", "i1", ("time",))[:2] = [1, 2]
    f.createVariable("unwritten", "f8", ("time", "y"))
    f.createVariable("scalar", "u8")[...] = 7
    for session in range(3):
        for step in range(30 * session, 30 * session + 30):
            f["time"][step], f["heat"][step], f["wind"][step] = step, step / 2, -step
            if step % 10 == 0:
                f.sync()
        f["spread"][: step + 1, : 2 * session + 2] = session
        if session < 2:
            _, f = yield


@job
def definitions():
    _, f = yield
    for name in ["x", "y", "bare"]:
        f.createDimension(name, 3)
    f.createVariable("x", "i4", ("x",))[:] = [1, 2, 3]
    inner = f.createGroup("outer").createGroup("inner")
    inner.createDimension("z", 2)
    inner.createVariable("z", "f4", ("z", "x"))[:] = 1
    for n in range(40):
        variable = f.createVariable(f"v{n}", "f4", ("y", "x"))
        variable[:] = n
        variable.setncatts({f"note{m}": [m, f"text {m}", np.arange(m + 2.0)][m % 3] for m in range(n % 14)})
    f.setncatts({f"global{n}": "é" * n for n in range(30)} | {"history": "long " * 2000})
    _, f = yield
    f.createVariable("y", "f8", ("y",))[:] = [4, 5, 6]
    f["outer"].createVariable("late", "i2", ("bare", "x"), zlib=True)[:] = 2
    f.renameVariable("v3", "renamed")
    f.renameDimension("bare", "naked")
    f.renameAttribute("global4", "moved")
    f.delncattr("global5")
    f["v13"].delncattr("note2")
    f["v8"].extra = 1
    f.history = "longer " * 2000


@job
def described():
    """Esker keeps up to 32 short attributes in a new variable's header, where netCDF-C stops at 8."""
    _, f = yield
    f.createDimension("t", None)
    counts = [5, 6, 7, 8, 13, 29, 30, 31]
    for count in counts:
        variable = f.createVariable(f"v{count}", "i4", ("t",), chunksizes=(2,))
        variable.setncatts({f"note{m}": [f"text {m}", m, np.arange(m + 2.0)][m % 3] for m in range(count)})
    for session in range(3):
        for count in counts:
            variable = f[f"v{count}"]
            for step in range(3 * session, 3 * session + 3):
                variable[step] = step
                f.sync()
            variable.setncattr(f"added{session}", "long " * (1 + 500 * session * (count % 2)))
            variable.setncattr(f"more{session}", session)
            variable.delncattr(f"note{session}")
            variable.renameAttribute(f"added{session}", f"renamed{session}")
            variable.note4 = np.arange(session + 1)
        if session < 2:
            _, f = yield


@job
def user_types():
    _, f = yield
    f.createDimension("n", None)
    f.createDimension("letters", 4)
    point = f.createCompoundType(np.dtype([("id", "i2"), ("at", "f8")]), "point")
    f.createVariable("points", point, ("n",))
    f.createVariable("sky", f.createEnumType("u1", "cover", {"clear": 0, "cloudy": 1}), ("n",), fill_value=0)
    f.createVariable("ragged", f.createVLType("i4", "list"), ("n",))
    f.createVariable("words", str, ("n",))
    f.createVariable("fixed_words", str, ("letters",))[1] = "second"
    f.createVariable("word", str)[...] = "alone"
    f.createVariable("text", "S1", ("n", "letters"))
    f.setncattr_string("names", ["one", "två"])
    for n in range(6):
        if n == 3:
            _, f = yield
        f["points"][n], f["sky"][n] = np.array((n, n / 2), f["points"].dtype), n % 2
        f["ragged"][n], f["words"][n], f["text"][n] = np.arange(n + 1, dtype="i4"), "é" * n, list("abcd")
