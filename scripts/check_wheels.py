"""Usage: python scripts/check_wheels.py [MACHINE...]

Checks that the base dependencies, the Dockerfile's extras and all their dependencies have wheels for the image's
Python and glibc. The image has no compiler, so a missing wheel fails its build. MACHINE is `aarch64`, the default, or
`x86_64`. It queries pip's configured index, and installs nothing.
"""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = "3.11"
GLIBC_MINOR_VERSIONS = range(17, 37)
"""The manylinux tags that Debian 12, with glibc 2.36, accepts. pip does not infer older tags from a newer one."""


def read_image_extras() -> list[str]:
    """Returns the names in the Dockerfile's `EXTRAS` argument."""
    dockerfile_text = (ROOT / "Dockerfile").read_text()
    (extras_text,) = re.findall(r"(?m)^ARG EXTRAS=(\S+)", dockerfile_text)
    return str(extras_text).split(",")


def expand_requirements(project: dict[str, Any], extras: Iterable[str]) -> Iterator[str]:
    """Yields the requirements of `extras`, replacing each reference to another extra of `project` by its contents."""
    for extra in extras:
        for text in project["optional-dependencies"][extra]:
            requirement = Requirement(text)
            if requirement.name == project["name"]:
                yield from expand_requirements(project, requirement.extras)
            else:
                yield text


def resolve_wheels(requirements: Iterable[str], machine: str) -> list[dict[str, Any]]:
    """Returns pip's report of each wheel that `requirements` need on `machine`. Exits if pip finds no solution."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor_version}" for minor_version in GLIBC_MINOR_VERSIONS)]
    with tempfile.TemporaryDirectory() as target_directory:
        command = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--ignore-installed", "--report=-"]
        command += ["--only-binary=:all:", f"--python-version={PYTHON_VERSION}", f"--target={target_directory}"]
        command += [f"--platform={tag}_{machine}" for tag in tags]
        result = subprocess.run([*command, *requirements], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stderr}{machine}: pip found no complete set of wheels.")
    return list(json.loads(result.stdout)["install"])


def find_target_requirements(wheels: Iterable[dict[str, Any]], machine: str) -> set[str]:
    """Returns the requirements of `wheels` whose markers are true in the image, but false on this machine.

    pip evaluates markers for the running interpreter even with `--platform`, so it omits these.
    """
    image_environment = {"platform_machine": machine, "python_version": PYTHON_VERSION, "sys_platform": "linux"}
    requirements = set()
    for wheel in wheels:
        for text in wheel["metadata"].get("requires_dist", ()):
            marker = Requirement(text).marker
            if marker and marker.evaluate(image_environment) and not marker.evaluate():
                requirements.add(text.partition(";")[0].strip())
    return requirements


def check_machine(machine: str) -> None:
    """Prints the file name of each wheel that the image needs on `machine`. Exits if one is missing."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = {*project["dependencies"], *expand_requirements(project, read_image_extras())}
    wheels = resolve_wheels(sorted(requirements), machine)
    while omitted_requirements := find_target_requirements(wheels, machine) - requirements:
        requirements |= omitted_requirements
        wheels = resolve_wheels(sorted(requirements), machine)
    file_names = [wheel["download_info"]["url"].rpartition("/")[2] for wheel in wheels]
    print(*sorted(file_names), sep="\n")
    print(f"{machine}: all {len(wheels)} packages have a wheel.")


if __name__ == "__main__":
    for machine_name in sys.argv[1:] or ["aarch64"]:
        check_machine(machine_name)
