"""A 64-bit offset file like a coastal ocean model's output, written by the stock library.

The values are synthetic: travelling waves with a little noise, and the fill value on land and under the
sea bed. On the default grid a record has 82 MB.
"""

from pathlib import Path

import netCDF4
import numpy as np

FILL = np.float32(1e35)
NOISE = 0.002
RECORDS = 6

# Name, whether it has depth, units, mean and amplitude.
FIELDS = [
    ("salt", True, "1e-3", 35.0, 0.5),
    ("temp", True, "degree_Celsius", 24.0, 4.0),
    ("u", True, "m s-1", 0.0, 0.4),
    ("v", True, "m s-1", 0.0, 0.3),
    ("eta", False, "m", 0.0, 1.0),
    ("wspeed_u", False, "m s-1", 2.0, 6.0),
    ("wspeed_v", False, "m s-1", -1.0, 5.0),
]


def write(path: Path, records: int, grid: tuple[int, int, int] = (47, 180, 600)) -> None:
    """`grid` is the lengths of k, j and i."""
    depth, north, east = np.ix_(*(np.linspace(0, 1, length, dtype=np.float32) for length in grid))
    ground = depth > 2.2 * (east - 0.12) + 0.15 * np.sin(9 * north)
    envelope = np.cos(7 * north - 2 * depth)
    random = np.random.default_rng(1)

    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.set_fill_off()
        file.title = "Synthetic coastal ocean"
        file.createDimension("time", None)
        for name, length in zip("kji", grid, strict=True):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",)).units = "hours since 1990-01-01"
        for name, deep, units, _, _ in FIELDS:
            axes = ("time", "k", "j", "i") if deep else ("time", "j", "i")
            file.createVariable(name, "f4", axes, fill_value=FILL).units = units

        for record in range(records):
            file["time"][record] = record
            for number, (name, deep, _, mean, amplitude) in enumerate(FIELDS):
                levels = slice(None) if deep else 0
                values = (envelope * np.sin(11 * east + 0.3 * record + number))[levels]
                values += NOISE * random.standard_normal(values.shape, np.float32)
                file[name][record] = np.where(ground[levels], FILL, mean + amplitude * values)
