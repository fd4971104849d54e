"""Usage: make_bundle.py BUILD FOLDER. Gathers all that check.py needs on a machine with no network."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so")


def copy_libraries(program, folder):
    """They are found by a search path in the program, so that they never load into the jobs it starts."""
    for name, path in re.findall(r"(\S+) => (/\S+)", subprocess.check_output(["ldd", program], text=True)):
        if not SYSTEM.match(name):
            shutil.copy(path, folder / name)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../vendor", program], check=True)


def main(build, bundle):
    if not (build / "tests/gpu/gpu_job").exists():
        sys.exit("the GPU bundle needs nvcc and CUPTI's headers; install the CUDA toolkit and set CUDA_HOME")
    shutil.rmtree(bundle, ignore_errors=True)
    for folder in "bin", "lib", "vendor":
        (bundle / folder).mkdir(parents=True)
    for name in "profd", "profctl":
        copy_libraries(shutil.copy(build / "bin" / name, bundle / "bin"), bundle / "vendor")
    for name in "gpu_job", "cupti_probe":
        shutil.copy(build / "tests/gpu" / name, bundle / "bin")
        shutil.copy(HERE / f"{name}.cu", bundle)
    for library in (build / "lib").glob("libprofd*.so*"):
        shutil.copy(library, bundle / "lib", follow_symlinks=False)
    if (build / "lib/profd").exists():
        shutil.copytree(
            build / "lib/profd", bundle / "lib/profd", ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "check.py", "torch_job.py", "../rigs/pytest/harness.py", "../rigs/pytest/gpu_harness.py":
        shutil.copy(HERE / name, bundle)
    megabytes = sum(path.lstat().st_size for path in bundle.rglob("*")) / 1e6
    print(f"{bundle}: {megabytes:.0f} MB. Copy it to a machine with a GPU, and run: python3 check.py")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
