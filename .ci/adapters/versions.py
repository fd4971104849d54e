"""Runs the tests under other releases of PyTorch and of CPython, and prints a table of the results.

They run in a copy of the build that has the prebuilt adapters, as an installed profd does. Each environment
is removed after its turn, since one with PyTorch takes 5 GB; only the oldest PyTorch's is kept, for CI.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from torch_releases import CACHE, RELEASES, pip_setting

ROOT = Path(__file__).resolve().parents[2]
TESTS = Path("tests/e2e")
NEWEST_OF_EACH_MINOR = list({release.rpartition(".")[0]: release for release in RELEASES}.values())
OLDEST = NEWEST_OF_EACH_MINOR[0]
PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]

TORCH_TESTS = ["test_torch*.py"]
COMPACT_TORCH_TESTS = ["test_torch.py", "test_torch_distributed.py"]
PACKAGE_TESTS = ["test_python*.py", "test_profiler*.py", "test_sampler_stacks.py", "test_unchanged.py"]
# These build profd or an adapter, and do not use what is under test here.
LEFT_OUT = ["test_python_install.py", "test_torch_adapter.py", "test_torch_adapter_choice.py"]
TEST_PACKAGES = ["pytest", "pytest-timeout", "pytest-xdist", "cloudpickle", "dill", "greenlet", "msgpack"]
# torch.compile needs setuptools.
TORCH_PACKAGES = ["numpy", "setuptools"]


def copy_checkout(copy: Path) -> None:
    """The tests find the build beside themselves, and the real traces beside the checkout."""
    for name in ".ci", "tests", "examples", "docs", "libclient", "trace", "build/bin", "build/lib":
        shutil.copytree(ROOT / name, copy / name, symlinks=True)
    shutil.copytree(ROOT / "build/adapters", copy / "build/lib/profd/python/profd/_torch/prebuilt")
    for name in "README.md", "pyproject.toml", "build/tests", "build/examples", "build/rigs":
        (copy / name).symlink_to(ROOT / name)
    (copy.parent / "shared").symlink_to(ROOT.parent / "shared")


def uv(*arguments: object) -> None:
    """uv installs far faster than pip, but does not read pip's settings."""
    settings = {"UV_DEFAULT_INDEX": pip_setting("index-url"), "SSL_CERT_FILE": pip_setting("cert")}
    env = {**os.environ, **{name: value for name, value in settings.items() if value}}
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    subprocess.run(command, env=env, check=True)


def make_environment(folder: Path, python: Path, packages: list[str]) -> Path:
    mark = folder / "packages.txt"
    if not mark.exists() or mark.read_text().split() != packages:
        uv("venv", "--clear", "--python", python, folder)
        uv("pip", "install", "--python", folder / "bin/python", *packages)
        uv("cache", "clean", "torch", "triton")
        mark.write_text("\n".join(packages))
    return folder / "bin/python"


def python_with_torch(release: str, scratch: Path) -> Path:
    folder = CACHE / "oldest-torch" if release == OLDEST else scratch / "venv"
    packages = [f"torch=={release}", *TEST_PACKAGES, *TORCH_PACKAGES]
    return make_environment(folder, Path(sys.executable), packages)


def python_of_version(version: str, scratch: Path) -> Path:
    if not shutil.which("micromamba"):
        sys.exit("the other Pythons come from conda-forge; install micromamba")
    create = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
    subprocess.run([*create, f"--prefix={scratch}/conda", f"python={version}"], check=True)
    return make_environment(scratch / "venv", scratch / "conda/bin/python", TEST_PACKAGES)


def run_tests(
    python: Path, copy: Path, patterns: list[str], choice: list[str], jobs: int
) -> tuple[bool, str]:
    """Returns whether they passed, and pytest's last line."""
    found = {file for pattern in patterns for file in (copy / TESTS).rglob(pattern)}
    files = [str(file.relative_to(copy)) for file in sorted(found) if file.name not in LEFT_OUT]
    options = ["-q", "--tb=short", *choice, f"--numprocesses={jobs}", "--dist=loadfile"]
    # No compiler, so that operators can only come from a prebuilt adapter.
    env = {**os.environ, "CXX": "/no/compiler", "PATH": f"{python.parent}:{os.environ['PATH']}"}
    # uv compiles no bytecode, and without it every job would spend most of its time compiling PyTorch's.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [str(python), "-m", "pytest", *options, *files]
    line = ""
    with subprocess.Popen(command, cwd=copy, env=env, stdout=subprocess.PIPE, text=True) as pytest:
        for line in pytest.stdout:
            print(line, end="", flush=True)
    return pytest.returncode == 0, re.sub(r" in [\d.]+s.*", "", line.strip())


def test_version(name: str, copy: Path, compact: bool, jobs: int) -> tuple[bool, str]:
    print(f"== {name}", flush=True)
    kind, _, version = name.partition("-")
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        if kind == "python":
            # Some tests have a case for each interpreter that is at hand.
            this_one_only = ["-k", " and ".join(f"not {other}" for other in PYTHONS if other != version)]
            python = python_of_version(version, Path(scratch))
            return run_tests(python, copy, PACKAGE_TESTS, this_one_only, jobs)
        patterns = COMPACT_TORCH_TESTS if compact else TORCH_TESTS
        python = python_with_torch(version, Path(scratch))
        return run_tests(python, copy, patterns, ["-m", "not newest_torch"], jobs)


def main() -> None:
    usual = [*(f"torch-{each}" for each in NEWEST_OF_EACH_MINOR), *(f"python-{each}" for each in PYTHONS)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=usual, help="such as torch-2.9.1 or python-3.14")
    parser.add_argument("--compact", action="store_true", help="only the main PyTorch tests")
    parser.add_argument("--oldest", action="store_true", help="only the oldest PyTorch")
    parser.add_argument("--jobs", type=int, default=0, help="pytest's workers")
    args = parser.parse_args()
    versions = [f"torch-{OLDEST}"] if args.oldest else args.versions
    for name in versions:
        if not re.fullmatch(r"torch-\d+\.\d+\.\d+|python-3\.\d+", name):
            parser.error(f"{name} is not of the form torch-2.9.1 or python-3.14")

    with tempfile.TemporaryDirectory(dir=CACHE, prefix="versions-") as folder:
        # Neighbouring releases share NVIDIA's wheels, which are most of an install.
        os.environ["UV_CACHE_DIR"] = f"{folder}/uv"
        copy = Path(folder, "profd")
        copy_checkout(copy)
        results = {name: test_version(name, copy, args.compact, args.jobs) for name in versions}
    print("\n| Version | Result |\n|---|---|")
    for name, (_, summary) in results.items():
        print(f"| {name} | {summary} |")
    if failed := [name for name, (passed, _) in results.items() if not passed]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
