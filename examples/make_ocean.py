"""Writes examples/ocean.nc. From the project's root: `.oracles/venv/bin/python -m examples.make_ocean`."""

from pathlib import Path

from bench import ocean

ocean.write(Path(__file__).with_name("ocean.nc"), records=3, grid=(5, 18, 36))
