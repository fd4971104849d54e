"""A job that makes one record of every kind, and what its trace must hold."""

import pytest
from gpu_rig import assert_whole

EVERY_KIND = """cuinit
begin name=forward
other
other kind=150
kernel device=1 stream=9 for=5000 gx=4 gy=3 gz=2 bx=64 by=2 registers=40 static=100 dynamic=28 name=_Z4gemmPf
call id=505 nested=307
end
copy bytes=4096 for=2000
call id=41
peer kind=10 from=3 to=3 bytes=512
call id=161
memset bytes=64
call id=51
sync device=1 stream=9
call id=131
sync kind=1 event=5
call id=137
memory address=0x7000 bytes=256
call id=20
memory kind=2 address=0x7000 bytes=256
call id=22
call id=17
call id=10
kernel name=triton_poi_0
call driver=1 id=652"""
RUNTIME_CALLS = (
    "LaunchKernel MemcpyAsync MemcpyPeerAsync MemsetAsync StreamSynchronize EventSynchronize Malloc Free"
)


def pick(event, *keys):
    return [event["args"][key] for key in keys]


def check_every_kind(trace):
    assert_whole(trace)
    assert trace.names("cuda_runtime") == [f"cuda{name}" for name in RUNTIME_CALLS.split()]
    assert trace.names("cuda_driver") == ["cuLaunchKernelEx"]
    (gemm,), (forward,) = trace.of("kernel", name="gemm(float*)"), trace.of("user_annotation", name="forward")
    assert gemm["dur"] == 5
    assert pick(gemm, "device", "stream", "grid", "block") == [1, 9, [4, 3, 2], [64, 2, 1]]
    assert pick(gemm, "registers per thread", "shared memory") == [40, 128]
    assert gemm["args"]["blocks per SM"] == pytest.approx(24 / 132, abs=1e-6)
    assert gemm["args"]["External id"] == forward["args"]["External id"]
    assert trace.launch_of(gemm)["tid"] == forward["tid"]
    assert trace.launch_of(*trace.of("kernel", name="triton_poi_0"))["name"] == "cuLaunchKernelEx"

    copy, peer, memset = trace.of("gpu_memcpy", "gpu_memset")
    assert (copy["name"], copy["dur"], copy["args"]["bytes"]) == ("Memcpy HtoD (Pageable -> Device)", 2, 4096)
    assert peer["name"] == "Memcpy PtoP (Device -> Device)"
    assert pick(peer, "bytes", "fromDevice", "toDevice") == [512, 0, 1]
    assert trace.launch_of(peer)["name"] == "cudaMemcpyPeerAsync"
    assert (memset["name"], memset["args"]["bytes"]) == ("Memset (Device)", 64)
    stream_sync, event_sync = trace.of("cuda_sync")
    assert [stream_sync["name"], *pick(stream_sync, "device", "stream")] == ["Stream Sync", 1, 9]
    assert [event_sync["name"], *pick(event_sync, "stream", "wait_on_cuda_event_id")] == ["Event Sync", -1, 5]
    memory = [
        [event["name"], *pick(event, "address", "bytes")] for event in trace.of("gpu_allocate", "gpu_free")
    ]
    assert memory == [["Allocate (Device)", 0x7000, 256], ["Free (Device)", 0x7000, 256]]

    first, second = trace.document["deviceProperties"]
    assert (first["name"], first["numSms"], first["maxThreadsPerMultiprocessor"]) == (
        "Stand-in GPU",
        132,
        2048,
    )
    assert (first["uuid"], second["id"]) == ("GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf", 1)
