"""Part of h5py's `h5g`: what `Group.id` is."""

from esker._h5.ids import GroupID

__all__ = ["GroupID"]
