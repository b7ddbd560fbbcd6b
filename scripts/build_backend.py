"""What pip builds the package with: maturin, after the libraries that `esker run` loads."""

import os
import platform
import subprocess
from collections.abc import Mapping
from typing import Any

import maturin

Settings = Mapping[str, Any] | None


def _build_launcher(settings: Settings) -> None:
    if platform.libc_ver()[0] == "glibc" and platform.machine() in ("x86_64", "aarch64"):
        arguments = maturin.get_maturin_pep517_args(settings)
        profile = [] if {"dev", "--profile=dev"} & set(arguments) else ["--release"]
        # maturin sets this, and a change of it compiles the bindings again.
        environment = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1"}
        subprocess.run(["sh", "scripts/build-launcher", *profile, "--python"], env=environment, check=True)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _build_launcher(config_settings)
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _build_launcher(config_settings)
    return maturin.build_editable(wheel_directory, config_settings, metadata_directory)


def __getattr__(hook: str) -> Any:
    return getattr(maturin, hook)
