"""Usage: wheel_licences.py WHEEL FOLDER

Writes a copy of a repaired wheel into FOLDER, with the licence of each library that auditwheel bundled.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from auditwheel.wheeltools import InWheel

COMMON = Path("/usr/share/common-licenses")


def packages_of(libraries):
    """Maps file names to packages. auditwheel's own list lacks those that dpkg knows under /lib."""
    if not shutil.which("dpkg-query"):
        return {}
    command = ["dpkg-query", "--search", *(f"*/{name}" for name in libraries)]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return {name: package for package, name in re.findall(r"(?m)^([^:, ]+)[:,].*/(.*)$", listed)}


def copy(text, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(text, folder / text.name)


def add_licences(tree):
    """Returns the libraries that are left without one."""
    folder = next(tree.glob("*.dist-info")) / "licenses/bundled"
    bundled = tree.glob("*.data/data/lib/profd/bundled/*")
    libraries = sorted(re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in bundled)
    packages = packages_of(libraries)
    missing = []
    for name in libraries:
        notice = Path("/usr/share/doc", packages.get(name, ""), "copyright")
        if name not in packages or not notice.exists():
            missing.append(name)
            continue
        copy(notice, folder / name)
        # It only points to the texts that many packages share.
        for common in re.findall(r"common-licenses/([\w.+-]*\w)", notice.read_text(errors="replace")):
            if (COMMON / common).exists():
                copy(COMMON / common, folder / COMMON.name)
    return missing


def main():
    wheel, folder = map(Path, sys.argv[1:])
    folder.mkdir(exist_ok=True)
    with InWheel(wheel, folder / wheel.name) as tree:
        missing = add_licences(tree)
    if missing:
        print(
            f"warning: found no licence text for {', '.join(missing)}; add them before you pass the wheel on",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
