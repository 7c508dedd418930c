"""The lock file has a wheel of each compiled library for every machine that the manual names."""

import tomllib

import pytest
from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

from paths import ROOT

COMPILED = {"cryptography", "llvmlite", "numba", "numpy", "onnxruntime", "tokenizers", "uvloop"}
LINUX = [f"manylinux_2_{minor}" for minor in range(17, 37)]
MACHINES = {
    "Intel Mac": ("darwin", "x86_64", [*tags.mac_platforms((13, 0), "x86_64")], 13),
    "macOS 13": ("darwin", "arm64", [*tags.mac_platforms((13, 0), "arm64")], 13),
    "macOS 14": ("darwin", "arm64", [*tags.mac_platforms((14, 0), "arm64")], 14),
    "Linux": ("linux", "x86_64", [f"{name}_x86_64" for name in LINUX], 14),
    "Linux on Arm": ("linux", "aarch64", [f"{name}_aarch64" for name in LINUX], 14),
}


@pytest.mark.parametrize(
    ("system", "machine", "platforms", "newest"), MACHINES.values(), ids=MACHINES
)
def test_nothing_has_to_be_compiled(system, machine, platforms, newest):
    lock = tomllib.loads((ROOT / "uv.lock").read_text())
    assert lock["requires-python"] == ">=3.11, <3.15"
    for minor in range(11, newest + 1):
        usable = set(tags.cpython_tags((3, minor), [f"cp3{minor}"], platforms))
        here = {"sys_platform": system, "platform_machine": machine}
        here |= {"python_full_version": f"3.{minor}.1"}
        found = set()
        for package in lock["package"]:
            markers = package.get("resolution-markers")
            chosen = not markers or any(Marker(one).evaluate(here) for one in markers)
            names = [wheel["url"].rpartition("/")[2] for wheel in package.get("wheels", [])]
            if chosen and package["name"] in COMPILED:
                found |= {
                    package["name"] for name in names if parse_wheel_filename(name)[3] & usable
                }
        assert found == COMPILED, f"Python 3.{minor}"
