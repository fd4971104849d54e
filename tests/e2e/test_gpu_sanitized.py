"""The CUDA module and libprofd under the sanitizers, which end the job at their first finding."""

import pytest
from gpu_rig import assert_whole, launch, needs_rigs, stand_in
from gpu_rig import node as node
from gpu_sample import EVERY_KIND
from harness import BUILD

pytestmark = needs_rigs


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
@pytest.mark.parametrize(("release", "finalize"), [("12.8", "0"), ("future", "1")])
def test_captures_come_and_go_under_load(node, sanitizer, release, finalize):
    build = BUILD / sanitizer
    if not (build / "rigs/cuda_job").exists():
        pytest.skip("make sanitized builds it")
    job = node.job(
        "cuinit\nstorm threads=4 pause=1000000 names=20",
        injected=False,
        command=["setarch", "-R", build / "rigs/cuda_job"],
        CUDA_INJECTION64_PATH=str(build / "lib/libprofd_cuda.so"),
        PROFD_CUPTI=stand_in(release, build),
        PROFD_GPU_FINALIZE=finalize,
        FAKE_CUPTI="shuffle,skew",
        TSAN_OPTIONS="halt_on_error=1",
    )
    for cycle in range(3):
        with node.window() as trace:
            job.do(f"{EVERY_KIND}\ncall id=315\ncall\ncall id=319\n" + launch(f"cycle{cycle}") * 1500)
        assert_whole(trace)
        assert len(trace.of("kernel", name=f"cycle{cycle}")) == 1500
    node.ctl("start")
    job.do("calm")
    job.finish()
