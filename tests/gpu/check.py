#!/usr/bin/env python3
"""Checks profd on a real GPU in about five minutes, most valuable steps first.

Run it with the Python that has PyTorch. It prints what it finds, keeps that and raw CUPTI buffers in the
output folder, and exits with 1 if a step failed or was left out for lack of time.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from gpu_harness import CALLS, WORK, Node, Trace

HERE = Path(__file__).resolve().parent
STEPS = {}


def step(seconds):
    """Registers a step with its time limit."""
    return lambda function: STEPS.setdefault(function.__name__, (function, seconds))[0]


class Checks:
    def __init__(self, options):
        self.root, self.programs, self.out = HERE, options.programs.resolve(), options.output.resolve()
        self.scale = options.scale
        # The jobs get none of the caller's other settings.
        self.env = {key: os.environ[key] for key in ["PROFD_CUPTI"] if key in os.environ}
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / "report.txt").write_text("")

    def say(self, text):
        print(text, flush=True)
        with open(self.out / "report.txt", "a") as report:
            print(text, file=report)

    def times(self, count):
        return max(2, round(count * self.scale))

    def cuda_job(self, node, **env):
        job = node.start_job([self.programs / "gpu_job"], **env)
        job.ask("pid")
        node.await_client(job)
        return job

    def torch_job(self, node):
        job = node.start_job([sys.executable, HERE / "torch_job.py"])
        job.on_gpu = json.loads(job.ask("device")) == "cuda"
        assert job.on_gpu or self.scale < 1, "this PyTorch cannot use the GPU"
        job.ask("steps 5")
        node.await_client(job)
        return job


def require_whole(trace):
    assert not trace.notes(), trace.notes()
    assert not trace.losses(), trace.losses()
    assert not trace.unfinished(), f"{len(trace.unfinished())} launches have no kernel"


@step(40)
def loading(checks, node):
    checks.say(node.ctl("doctor", status=None).stdout)
    if shutil.which("nvidia-smi"):
        checks.say(subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout)
    late = [checks.programs / "gpu_job", checks.root / "lib/libprofd.so"]
    for route in "injection", "libprofd":
        job = checks.cuda_job(node) if route == "injection" else node.start_job(late, injected=False)
        job.ask("pid")
        node.await_client(job)
        assert not job.mapped("libcupti"), "CUPTI was loaded before any capture"
        with node.window() as trace:
            job.ask("launches 10")
        require_whole(trace)
        assert trace.names("kernel") == ["empty"] * 10, trace.names("kernel")
        (library,) = job.mapped("libcupti")
        checks.say(f"through {route}: {library}; {trace.document['deviceProperties']}")
        job.finish()
    probe = [checks.programs / "cupti_probe", library, checks.out]
    checks.say(subprocess.run(probe, env=node.env, stdout=subprocess.PIPE, text=True, check=True).stdout)


@step(30)
def known_work(checks, node):
    (trace,) = node.record([checks.programs / "gpu_job"], "known\noccupancy")
    known, occupancies = map(json.loads, trace.output.splitlines())
    checks.say(f"calls: {dict(Counter((c['name'], c['args']['cbid']) for c in trace.of(*CALLS)))}")
    require_whole(trace)
    kernels = trace.of("kernel", name="known")
    threads = Counter(trace.launch_of(kernel)["tid"] for kernel in kernels)
    assert threads == dict.fromkeys(known["tids"], known["kernels"]), threads
    assert len({kernel["args"]["stream"] for kernel in kernels}) == 2
    assert all(k["args"]["grid"] == [4, 3, 2] and k["args"]["block"] == [64, 1, 1] for k in kernels)
    for category, name in ("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)"), ("gpu_memset", "Memset (Device)"):
        assert [work["args"]["bytes"] for work in trace.of(category, name=name)] == [known["bytes"]] * 2, name
    assert trace.of("cuda_sync", name="Stream Sync"), "no synchronisation"
    assert trace.of("gpu_allocate", name="Allocate (Device)"), "no allocation"
    assert all(trace.launch_of(work) for work in trace.of(*WORK))
    shared = {str(k["args"]["shared memory"]): k["args"] for k in trace.of("kernel", name="shared")}
    for size, percent in occupancies.items():
        estimate = shared[size]["est. achieved occupancy %"]
        assert abs(estimate - percent) <= 0.5, f"occupancy with {size} bytes: {estimate}, not {percent}"


def compare(checks, what, times):
    base = next(iter(times.values()))
    for state, ns in times.items():
        checks.say(
            f"{what}, {state}: {ns / 1000:.2f} us ({(ns - base) / 1000:+.2f} us, {ns / base - 1:+.2%})"
        )


@step(30)
def launch_cost(checks, node):
    for finalize in "01":
        job = checks.cuda_job(node, PROFD_GPU_FINALIZE=finalize)

        def measure(job=job):
            answers = (job.ask(f"launches {checks.times(10000)}") for _ in range(5))
            return statistics.median(json.loads(answer)["ns"] for answer in answers)

        times = {"never attached": measure()}
        begin = time.monotonic()
        with node.window() as trace:
            checks.say(f"the first profctl start took {time.monotonic() - begin:.2f} s")
            times["recording"] = measure()
        checks.say(f"losses: {trace.losses()}")
        measure()
        times["finalised" if finalize == "1" else "stopped"] = measure()
        compare(checks, "empty launch", times)
        job.finish()


@step(180)
def training(checks, node):
    """Overhead and kernels beside torch.profiler's, then the two profilers in each order."""
    node.record([sys.executable, "-c", "import torch; torch.ones(1)"], "")  # waits for the adapter to compile
    job, path = checks.torch_job(node), node.folder / "kineto.json"
    times = {"step": {}, "tiny operator": {}}

    def measure(state):
        times["step"][state] = json.loads(job.ask(f"steps {checks.times(40)}"))
        times["tiny operator"][state] = json.loads(job.ask(f"launches {checks.times(5000)}"))

    def capture_steps():
        with node.window() as trace:
            job.ask("steps 3")
        return trace

    measure("never attached")
    for state, options in ("profd, GPU alone", ["--sources", "gpu"]), ("profd, default sources", []):
        with node.window(*options, status=0 if job.on_gpu else None):
            measure(state)
    measure("profd stopped")
    before = capture_steps()
    job.ask("kineto_start")
    measure("torch.profiler")
    job.ask("kineto_stop")
    for what, states in times.items():
        compare(checks, what, states)

    for line in "kineto_start", "steps 3", f"kineto_stop {path}":
        job.ask(line)
    theirs = Trace().load(path)
    for moment, ours in ("before", before), ("after", capture_steps()):
        require_whole(ours)
        busy = [sum(kernel["dur"] for kernel in trace.of("kernel")) for trace in (ours, theirs)]
        counts = [Counter(trace.names("kernel")) for trace in (ours, theirs)]
        checks.say(f"{moment} torch.profiler: {len(ours.of('kernel'))} kernels, {busy} us in ours and theirs")
        assert counts[0] == counts[1], f"only ours: {counts[0] - counts[1]}; theirs: {counts[1] - counts[0]}"
        assert abs(busy[0] - busy[1]) <= 0.1 * busy[1]
        assert bool(counts[0]) == job.on_gpu
        assert all("External id" in kernel["args"] for kernel in ours.of("kernel"))

    with node.window() as trace:
        for line in "kineto_start", "steps 3", "kineto_stop":
            job.ask(line)
    checks.say(f"overlapped: {len(trace.of('kernel'))} kernels, {trace.notes()}")
    assert trace.notes() or len(trace.of("kernel")) == len(theirs.of("kernel")), "kernels went missing unsaid"
    job.finish()


@step(60)
def cycles(checks, node):
    for finalize in "01":
        job = checks.cuda_job(node, PROFD_GPU_FINALIZE=finalize)
        nodes = json.loads(job.ask("graph"))["nodes"]
        job.ask("busy")
        memory = []
        for cycle in range(checks.times(20)):
            with node.window() as trace:
                if cycle % 3 == 1:
                    job.ask("graph")
                time.sleep(0.1)
            if cycle % 3 == 2:
                job.ask("graph")
            require_whole(trace)
            work = Counter(kernel["args"]["correlation"] for kernel in trace.of("kernel", name="node"))
            sizes = {work[call["args"]["correlation"]] for call in trace.of(*CALLS, name="cudaGraphLaunch")}
            assert sizes == {nodes}, f"cycle {cycle}: graph launches have {sizes} kernels"
            assert not trace.of(*CALLS, name="cudaGetDevice")
            memory.append(int(job.proc("statm").split()[1]) * os.sysconf("SC_PAGESIZE") >> 20)
        checks.say(f"PROFD_GPU_FINALIZE={finalize}: resident MiB after each capture: {memory}")
        assert memory[-1] - memory[len(memory) // 2] < 32, "memory grows"
        job.finish()


@step(45)
def delivery(checks, node):
    job = checks.cuda_job(node)
    with node.window() as trace:
        job.ask("spin 400")
    require_whole(trace)
    assert abs(trace.of("kernel")[0]["dur"] - 400_000) < 4000, "a stop did not wait for a running kernel"
    with node.window() as trace:
        job.ask("launches 10")
        job.ask("spin 2000")
    checks.say(f"behind a 2 s kernel: {len(trace.of('kernel'))} kernels, losses {trace.losses()}")
    assert len(trace.of("kernel")) == 10 and len(trace.unfinished()) == 1
    job.ask("sync")
    with node.window() as trace:
        time.sleep(20 if checks.scale >= 1 else 0)
        job.ask("launches 1")
    (kernel,) = trace.of("kernel")
    latency = kernel["ts"] - trace.launch_of(kernel)["ts"]
    checks.say(f"after idling, a kernel starts {latency:.1f} us after its launch")
    assert -100 < latency < 50_000
    job.finish()

    job, count = checks.cuda_job(node, PROFD_RING_BYTES="64K"), checks.times(50000)
    with node.window() as trace:
        job.ask(f"launches {count}")
    kept, lost = len(trace.of("kernel", *CALLS)), sum(trace.losses().values())
    checks.say(f"with a small ring, {count} launches: {kept} records kept, {trace.losses()}")
    assert kept + lost >= 2 * count, "records went missing uncounted"


@step(60)
def workers(checks, node):
    job = checks.torch_job(node)
    with node.window() as trace:
        job.ask("load")
        job.ask("reduce")
    require_whole(trace)
    ranges = [span for span in trace.of("user_annotation") if "details" in span["args"]]
    nccl = {name for name in trace.names("kernel", "user_annotation") if "nccl" in name.lower()}
    checks.say(f"{len(trace.processes)} processes, {len(ranges)} ranges from emit_nvtx; NCCL: {nccl}")
    assert (ranges and trace.of("kernel")) or not job.on_gpu
    job.finish()


@step(30)
def endings(checks, node):
    job = checks.cuda_job(node)
    with node.window() as trace:
        job.ask("spin 100")
        job.finish()
    checks.say(f"exit with a kernel running: {trace.names('kernel')}, {len(trace.unfinished())} unfinished")
    assert len(trace.of("kernel")) + len(trace.unfinished()) == 1

    job = checks.cuda_job(node)
    node.ctl("start")
    node.daemon.kill()
    job.ask(f"launches {checks.times(50000)}")
    job.finish()

    if os.getuid() == 0 and all(folder.stat().st_mode & 1 for folder in checks.root.parents):
        with TemporaryDirectory() as folder, Node(checks.root, folder, user=65534) as unprivileged:
            (trace,) = unprivileged.record([checks.programs / "gpu_job"], "launches 10", **checks.env)
        assert len(trace.of("kernel")) == 10, trace.notes()
    elif os.getuid() == 0:
        checks.say("not tried without root: other users cannot reach this folder")


def run_step(checks, name):
    def time_out(*_):
        raise TimeoutError(f"{name} took over {seconds} s")

    function, seconds = STEPS[name]
    checks.say(f"== {name}")
    signal.signal(signal.SIGALRM, time_out)
    signal.alarm(seconds)
    try:
        with TemporaryDirectory() as folder, Node(checks.root, folder) as node:
            node.env.update(checks.env)
            function(checks, node)
    except Exception:
        checks.say(traceback.format_exc())
        return "FAILED"
    finally:
        signal.alarm(0)
    return "passed"


def build_programs(checks):
    """The prebuilt programs need a driver as new as the toolkit that built them."""
    if subprocess.run([checks.programs / "gpu_job"], stdin=subprocess.DEVNULL).returncode == 0:
        return
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc or not os.path.exists("/dev/nvidiactl"):
        sys.exit(
            "check.py: CUDA does not work here; it needs a GPU and its driver, or nvcc for an old driver"
        )
    checks.programs = checks.out
    include = Path(nvcc).resolve().parents[1] / "extras/CUPTI/include"
    for name in "gpu_job", "cupti_probe":
        command = [nvcc, "-O2", "-arch=native", f"-I{include}", HERE / f"{name}.cu", "-ldl"]
        subprocess.run([*command, "-o", checks.out / name], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(STEPS)}; all by default")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-results"))
    parser.add_argument("--seconds", type=int, default=300, help="start no step after this long")
    parser.add_argument("--programs", type=Path, default=HERE / "bin", help="the folder with gpu_job")
    parser.add_argument("--scale", type=float, default=1, help="below 1, rehearse with less work")
    options = parser.parse_args()
    if set(options.steps) - set(STEPS):
        parser.error(f"the steps are {', '.join(STEPS)}")
    checks, deadline = Checks(options), time.monotonic() + options.seconds
    build_programs(checks)
    if options.scale < 1:
        checks.say("This is a rehearsal: its figures say nothing about a GPU.")
    results = {
        name: run_step(checks, name) if time.monotonic() < deadline else "left out"
        for name in options.steps or STEPS
    }
    checks.say("\n".join(f"{result:9}{name}" for name, result in results.items()))
    return int(set(results.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
