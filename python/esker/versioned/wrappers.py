"""The classes of a version's members in a file that can be written, for `isinstance`.

versioned-hdf5 has a class for each way in which it holds a dataset. Here there is one way, under all their
names.
"""

from esker.versioned._dataset import AxisError, DatasetWrapper
from esker.versioned._group import InMemoryGroup

__all__ = [
    "AxisError",
    "DatasetLike",
    "DatasetWrapper",
    "InMemoryArrayDataset",
    "InMemoryDataset",
    "InMemoryGroup",
    "InMemorySparseDataset",
]

DatasetLike = InMemoryArrayDataset = InMemoryDataset = InMemorySparseDataset = DatasetWrapper
