"""The bundle for a real GPU: rehearsed on the stand-ins, and run for real where there is one."""

import os
import subprocess
import sys

import pytest
from gpu_rig import RIGS, stand_in
from harness import BUILD, ROOT

pytestmark = pytest.mark.skipif(not (BUILD / "tests/gpu/gpu_job").exists(), reason="it needs nvcc")
HAS_GPU = os.path.exists("/dev/nvidiactl")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = tmp_path_factory.mktemp("bundle") / "made"
    subprocess.run([sys.executable, ROOT / "tests/gpu/make_bundle.py", BUILD, made], check=True)
    return made.rename(made.with_name("moved"))


def check(bundle, *args, **env):
    command = [sys.executable, bundle / "check.py", "-o", bundle.parent / "results", *args]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_it_is_small_and_needs_only_the_c_and_cxx_runtimes(bundle):
    assert sum(path.lstat().st_size for path in bundle.rglob("*")) < 50e6
    assert not list(bundle.rglob("libcupti*")) + list(bundle.rglob("libcuda*"))
    for program in [*(bundle / "bin").iterdir(), bundle / "lib/libprofd_cuda.so"]:
        for line in subprocess.check_output(["ldd", program], text=True).splitlines():
            name = line.split()[0]
            system = ("libc.", "libm.", "libresolv.", "libstdc++.", "libgcc_s.", "linux-vdso", "/lib")
            assert str(bundle) in line or name.startswith(system), f"{program.name} needs {name}"


def test_a_rehearsal_passes(bundle):
    done = check(bundle, "--scale", "0.02", "--programs", RIGS / "runtime", PROFD_CUPTI=stand_in())
    assert done.returncode == 0, done.stdout + done.stderr
    assert (bundle.parent / "results/buffer-0.bin").stat().st_size


def test_a_rehearsal_fails_when_kernels_are_missing(bundle):
    env = {"PROFD_CUPTI": stand_in(), "FAKE_CUPTI_FAIL": "cuptiActivityEnable:14"}
    done = check(bundle, "known_work", "--programs", RIGS / "runtime", **env)
    assert (done.returncode, done.stdout.split()[-2:]) == (1, ["FAILED", "known_work"])


@pytest.mark.timeout(600)
def test_it_passes_on_a_gpu_or_says_that_there_is_none(bundle):
    done = check(bundle)
    if HAS_GPU:
        assert done.returncode == 0, done.stdout + done.stderr
    else:
        assert done.returncode == 1
        assert "CUDA does not work here" in done.stderr
