"""A dataset that is read as another type."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from esker._h5.dataset import Dataset
    from esker._h5.dtypes import Array, Dtype
    from esker._h5.selections import Shape


def refuse_sharing(copy: bool | None) -> None:
    if copy is False:
        raise ValueError("copy=False cannot be honoured: memory allocation cannot be avoided on read")


class View:
    def __init__(self, dataset: Dataset, dtype: Dtype) -> None:
        self._dataset = dataset
        self.dtype = dtype

    @property
    def shape(self) -> Shape:
        return self._dataset.shape

    @property
    def ndim(self) -> int:
        return self._dataset.ndim

    @property
    def size(self) -> int:
        return self._dataset.size

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, key: Any) -> Any:
        return self._dataset._read(key, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse_sharing(copy)
        return np.asarray(self[...], dtype)


class AsTypeView(View):
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._dataset.__array__(self.dtype if dtype is None else dtype, copy)


class AsStrView(View):
    """Strings as `str`, in arrays of objects or of NumPy's own strings."""

    def __init__(self, dataset: Dataset, dtype: Dtype, encoding: str, errors: str) -> None:
        super().__init__(dataset, dtype)
        self.encoding, self.errors = encoding, errors

    def __getitem__(self, key: Any) -> Any:
        encoding, errors = self.encoding, self.errors
        if (
            found := self._dataset._id._handle.read_text(key, self.dtype, encoding, errors)
        ) is not NotImplemented:
            return found
        stored = self._dataset[key]
        if isinstance(stored, bytes):
            return stored.decode(encoding, errors)
        text = [item.decode(encoding, errors) for item in stored.ravel().tolist()]
        return np.array(text, self.dtype).reshape(stored.shape)


class FieldsView(View):
    """Some fields of a compound, or the values of one."""

    def __init__(self, dataset: Dataset, whole: Dtype, names: str | Iterable[str]) -> None:
        self._only = names if isinstance(names, str) else None
        names = [names] if isinstance(names, str) else list(names)
        if whole.names is None:
            raise ValueError("only a compound type has fields")
        if missing := [name for name in names if name not in whole.names]:
            raise ValueError(f"the dataset's type has no field {', '.join(map(repr, missing))}")
        self._record = np.dtype([(name, whole[name]) for name in names])
        super().__init__(dataset, self._record if self._only is None else self._record[self._only])

    def __getitem__(self, key: Any) -> Any:
        records = self._dataset._read(key, self._record)
        return records if self._only is None else records[self._only]
