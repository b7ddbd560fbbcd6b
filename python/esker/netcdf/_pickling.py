"""A file or a group as a pickle: how to open it again, and its switches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._session import WritingSession

if TYPE_CHECKING:
    from ._dataset import Dataset, Group


def reduce(top: Dataset) -> tuple[Any, ...]:
    session = top._session
    if isinstance(session, WritingSession) or session.closed:
        raise NotImplementedError("only a Dataset that is open for reading is picklable")
    if top._parent is not None:
        return _child, (top._parent, top.name)
    paths = {key for key, _ in session.rules} - {top._handle.key}
    groups = {group._handle.key: group.path for group in (top._descendants() if paths else [top])}
    rules = [(groups[key], switch, value) for (key, switch), value in session.rules.items() if key in groups]
    return _reopened, (
        session.absolute_location,
        session.image,
        session.auto_complex,
        session.confine,
        rules,
    )


def _child(parent: Dataset, name: str) -> Group:
    return parent.groups[name]


def _reopened(
    location: str, image: bytes | None, auto_complex: bool, confine: bool, rules: list[tuple[str, str, bool]]
) -> Dataset:
    from ._dataset import Dataset

    dataset = Dataset(location, memory=image, auto_complex=auto_complex, confine=confine)
    for path, switch, value in rules:
        (dataset if path == "/" else dataset[path])._switch(value, switch)
    return dataset
