"""The real CUPTI of CUDA 12, for what it can do without a driver."""

import pytest
from gpu_rig import needs_rigs, stand_in
from gpu_rig import node as node
from gpu_sample import EVERY_KIND, check_every_kind
from harness import CACHE

pytestmark = needs_rigs


@pytest.fixture
def library():
    found = list(CACHE.glob("cupti12/lib/python*/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12"))
    return str(found[0]) if found else pytest.skip("make test-interop installs it")


def test_it_walks_the_stand_ins_buffers(node, library):
    check_every_kind(node.trace(EVERY_KIND, PROFD_CUPTI=stand_in("12.8"), FAKE_CUPTI_WALKER=library))


def test_it_finds_no_driver(node, library):
    trace = node.trace(EVERY_KIND, PROFD_CUPTI=library)
    assert (trace.names("user_annotation"), trace.of("kernel")) == (["forward"], [])
    assert "cuptiSubscribe" in trace.notes()[0]
    assert "driver is missing or older" in trace.printed
