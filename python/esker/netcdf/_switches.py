"""The `set_auto_*` switches of a group, which reach the variables that nobody has looked at yet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._attributes import Attributed

if TYPE_CHECKING:
    from ._session import Session


class Switches(Attributed):
    __slots__ = ()
    _session: Session

    if TYPE_CHECKING:

        def _keys(self) -> tuple[int, ...]:
            """This group's key, then its parent's, and so on."""

    @property
    def _ncstring_attrs__(self) -> bool:
        rules = self._session.rules
        if not rules:
            return False
        keys = self._keys()
        return next(
            (on for (key, name), on in reversed(rules.items()) if name == "ncstring_attrs" and key in keys),
            False,
        )

    def _switch(self, value: bool, *switches: str) -> None:
        for switch in switches:
            self._session.set_switch(self._keys()[0], switch, bool(value))

    def set_auto_mask(self, value: bool) -> None:
        """`Variable.set_auto_mask` for the variables that are now in and below this group."""
        self._switch(value, "mask")

    def set_auto_scale(self, value: bool) -> None:
        """`Variable.set_auto_scale` for the variables that are now in and below this group."""
        self._switch(value, "scale")

    def set_auto_maskandscale(self, value: bool) -> None:
        self._switch(value, "mask", "scale")

    def set_always_mask(self, value: bool) -> None:
        """`Variable.set_always_mask` for the variables that are now in and below this group."""
        self._switch(value, "always_mask")

    def set_auto_chartostring(self, value: bool) -> None:
        """`Variable.set_auto_chartostring` for the variables that are now in and below this group."""
        self._switch(value, "chartostring")

    def set_ncstring_attrs(self, value: bool) -> None:
        """Whether text attributes in and below this group are always stored as netCDF-4's strings."""
        self._switch(value, "ncstring_attrs")
