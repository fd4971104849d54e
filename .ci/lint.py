"""Runs every linter, on the whole tree or on the paths given, and fails if any of them does.

The search for circles of calls needs the whole tree, and is left out when paths are given.

clang-tidy is slow, so each file that passes leaves a mark in the cache, named by a hash of all that the
verdict depends on: the tool, its settings, the flags, the file and every header that it includes.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GCC_FLAGS = "-Wa,", "-mstringop-strategy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "profd" / "clang-tidy"


def llvm_tool(name):
    """Releases differ in layout and in checks, and the code is kept clean for release 14."""
    return shutil.which(f"{name}-14") or name


def output_of(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True).stdout


def files_in(paths, *suffixes):
    found = (file for path in paths for file in (path, *path.rglob("*")))
    return sorted(file for file in found if file.suffix in suffixes)


@functools.cache
def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def tidy(entry, settings):
    """Returns the complaints about one entry of compile_commands.json."""
    compiler, *flags = shlex.split(entry["command"].rpartition(" -o ")[0])
    flags = [flag for flag in flags if flag != "-Werror" and not flag.startswith(GCC_FLAGS)]
    folder, source = Path(entry["directory"]), entry["file"]
    inputs = shlex.split(output_of(compiler, *flags, "-M", source, cwd=folder).replace("\\\n", " "))[1:]
    facts = " ".join([settings, source, *flags, *(digest(folder / name) for name in inputs)])
    mark = PASSED / hashlib.sha256(facts.replace(str(ROOT), "").encode()).hexdigest()
    if inputs and mark.exists():
        return ""
    command = [llvm_tool("clang-tidy"), "--quiet", source, "--", *flags]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        return result.stdout or f"{source}: clang-tidy failed\n{result.stderr}"
    mark.touch()
    return ""


def tidy_all(sources, jobs):
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = {Path(e["file"]): e for e in json.loads((ROOT / "build/compile_commands.json").read_text())}
    settings = output_of(llvm_tool("clang-tidy"), "--version").split("Host CPU")[0]
    settings += digest(ROOT / ".clang-tidy")
    built = [entries[source] for source in sources if source in entries]
    print(f"clang-tidy: {len(built)} files", flush=True)
    seen = set()  # a fault in a header is found once for each file that includes it
    with ThreadPoolExecutor(jobs) as pool:
        for complaints in pool.map(lambda entry: tidy(entry, settings), built):
            for complaint in re.split(r"(?m)^(?=\S+: error: )", complaints):
                if complaint and complaint not in seen:
                    print(complaint, end="", flush=True)
                    seen.add(complaint)
    return not seen


def run(command, files):
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


def circles_are_small(jobs):
    """The calls between files are read from object files, so the tree is built first."""
    build = ROOT / "build"
    is_built = run(["cmake", "--build", build, "-j"], [str(jobs)])
    return is_built and run([sys.executable, ROOT / ".ci/circles.py"], [build])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--format", action="store_true", help="fix the layout instead of checking")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if missing := [str(path) for path in args.paths if not path.exists()]:
        parser.error(f"no such path: {', '.join(missing)}")
    outputs = ("build", "dist", "profd-traces", ".")
    paths = args.paths or [ROOT / ".ci", *(p for p in ROOT.iterdir() if not p.name.startswith(outputs))]
    paths = [path for path in paths if not (path / "pyvenv.cfg").exists()]
    c_files = files_in(paths, ".c", ".h", ".cpp", ".cu")
    python_files = files_in(paths, ".py", ".pyi")
    if args.format:
        run([llvm_tool("clang-format"), "-i"], c_files)
        run(["ruff", "check", "--quiet", "--select=I", "--fix"], python_files)
        run(["ruff", "format", "--quiet"], python_files)
        return

    typed = any(file.is_relative_to(ROOT / "libclient") for file in python_files)
    verdicts = {
        "clang-format": run([llvm_tool("clang-format"), "--dry-run", "--Werror"], c_files),
        "ruff format": run(["ruff", "format", "--check"], python_files),
        "ruff check": run(["ruff", "check"], python_files),
        "mypy": not typed or run(["mypy", "--cache-dir"], [PASSED.with_name("mypy")]),
        "circles": bool(args.paths) or circles_are_small(args.jobs),
        "clang-tidy": tidy_all(c_files, args.jobs),
    }
    if failed := [name for name, passed in verdicts.items() if not passed]:
        sys.exit(f"lint failed: {', '.join(failed)}. `make format` fixes the layout.")


if __name__ == "__main__":
    main()
