"""Several runs in one folder: which files belong together, and which of them each verb reads."""

import json
import shutil
import sys

import pytest
from capture_rig import Host, needs_root
from cluster_rig import as_json, make_parts, profctl
from harness import ROOT, wait_until
from reports import data_of, make_report
from summaries import tables
from torch_traces import TorchTrace

SECOND = 1_000_000


@pytest.fixture
def host():
    with Host() as host:
        yield host.serve()


def names(*arguments):
    """How often each span is in what is read."""
    return {row["name"]: row["calls"] for row in tables("--view", "user", *arguments)["user"]}


def runs(*paths):
    """The number of parts in each run."""
    windows = as_json("merge", *paths)["windows"]
    numbers = sorted({window["run"] for window in windows})
    return [sum(len(each["parts"]) for each in windows if each["run"] == number) for number in numbers]


def script(name, steps=3):
    return f"begin {name}\nend\nstep\n" * steps


def record(host, name, *options, steps=3, user=None, **variables):
    env = {key: str(value) for key, value in variables.items()}
    command = ["record", "--format", "none", *options, "--", host.programs["puppet"]]
    host.ctl(*command, input=script(name, steps), env=env, user=user)
    return host.folder / "profd-traces"


def record_together(host, launches):
    """Starts all before any ends. Each is a name for its spans, a user and variables."""
    jobs = []
    for name, user, variables in launches:
        command = [host.programs["profctl"], "record", "--format", "none", "-o", host.folder / "out"]
        env = {key: str(value) for key, value in variables.items()}
        who = {} if user is None else {"user": user, "group": user}
        jobs.append((name, host.spawn(*command, "--", host.programs["puppet"], env=env, **who)))
        jobs[-1][1].stdout.readline()
    for name, job in jobs:
        job.communicate(script(name))
        assert job.returncode == 0
    return host.folder / "out"


def test_every_verb_takes_the_newest_run_and_can_take_another(host):
    record(host, "before", PROFD_JOB="same")
    (old,) = (host.folder / "profd-traces").iterdir()
    folder = record(host, "after", steps=4, PROFD_JOB="same")

    assert (names(folder), names(folder, "--run", 1)) == ({"after": 4}, {"before": 3})
    assert names(folder, "--run", "all") == {"before": 3, "after": 4}
    later = "--steps=1-"  # or a step 1 that the machine holds up would count as start-up
    assert [as_json("diagnose", folder, later, *run)["steps"] for run in ([], ["--run", 1])] == [3, 2]
    for verb in "export", "merge":
        command = [verb, folder, "--format=csv", "-o", "-"]
        newest, oldest = profctl(*command), profctl(*command, "--run", 1)
        assert (newest.stdout.count(",after,"), newest.stdout.count(",before,")) == (4, 0)
        assert (oldest.stdout.count(",after,"), oldest.stdout.count(",before,")) == (0, 3)
        assert "2 runs; only the newest, run 2, is read; choose with --run N" in newest.stderr
        assert old.name in newest.stderr and oldest.stderr == ""
    page = host.folder / "report.html"
    assert old.name not in data_of(make_report(page, folder))["trace"]["files"]
    assert data_of(make_report(page, folder, "--run=1"))["trace"]["files"] == [old.name]
    assert old.name in as_json("summary", folder)["warnings"][1]
    diff = as_json("diff", folder, folder, later, "--before-run", 1)
    assert (diff["before"]["steps"], diff["after"]["steps"]) == (2, 3)
    assert "choose with --before-run N" in profctl("diff", folder, old).stderr
    assert "Run 1, window 1" in profctl("merge", folder).stdout
    assert names(f"file://{folder}") == {"after": 4}


def test_an_export_does_not_keep_the_notice(host, tmp_path):
    record(host, "before")
    profctl("export", record(host, "after"), "-o", tmp_path / "copy.profd")
    assert (names(tmp_path / "copy.profd"), profctl("diagnose", tmp_path / "copy.profd").stderr) == (
        {"after": 3},
        "",
    )


def test_files_that_are_named_are_read_but_share_no_average(host, tmp_path):
    record(host, "before")
    files = sorted(record(host, "after").iterdir())
    assert names(*files) == {"before": 3, "after": 3}
    assert "2 are taken together" in profctl("summary", *files).stderr
    assert names(*files, "--run", 2) == {"after": 3}
    profctl("merge", *files, "-o", tmp_path / "both.profd")
    assert names(tmp_path) == {"before": 3, "after": 3}, "a file opens whole"
    totals = [
        row for row in tables(tmp_path, "--view", "breakdown")["breakdown"] if row["category"] == "total"
    ]
    assert len({row["pid"] for row in totals}) == 2


@pytest.mark.parametrize(
    ("value", "status", "message"),
    [
        ("2", 1, "there is no run 2, as the traces hold 1"),
        ("0", 2, "'0' is not a run"),
        ("last", 2, "or all"),
    ],
)
def test_a_run_that_is_not_there(tmp_path, value, status, message):
    parts = make_parts(tmp_path / "parts", nodes=2)
    assert message in profctl("summary", parts, "--run", value, status=status).stderr


def test_two_captures_of_one_process_are_two_runs(host):
    job = host.puppet()
    for name in "before", "after":
        capture = host.start()
        job.do("await-on", *script(name).splitlines())
        host.ctl("stop", capture)
    assert names(host.folder / "profd-traces") == {"after": 3}


def test_the_windows_of_a_schedule_stay_together(host):
    schedule = ["--schedule", "wait=1,warmup=0,active=2,repeat=3"]
    record(host, "before", *schedule, steps=10)
    folder = record(host, "after", *schedule, steps=10)
    assert (runs(folder), names(folder)) == ([3, 3], {"after": 6})


def test_a_requeued_job_under_one_capture_is_two_runs(host):
    capture = host.start("--job", "4711", "--duration", "100ms", "--every", "200ms")
    for name in "before", "after":
        job = host.puppet(SLURM_JOB_ID=4711)
        finished = len(host.json("ls")["traces"])

        def has_two_more_windows(job=job, name=name, finished=finished):
            job.do(*script(name).splitlines())
            return len(host.json("ls")["traces"]) > finished + 2

        wait_until(has_two_more_windows, "the windows")
        job.exit()
        wait_until(
            lambda: not host.attached() and not any(host.state_dir.rglob("*.partial")), "its last window"
        )
    host.ctl("stop", capture, "--format", "none")
    assert (len(runs(host.folder / "profd-traces")), list(names(host.folder / "profd-traces"))) == (
        2,
        ["after"],
    )


def launch(host, name, ranks=(None,), steps=3, **variables):
    """Returns its processes, which have taken their steps and are still there."""
    placed = [{} if rank is None else {"RANK": rank, "WORLD_SIZE": 2} for rank in ranks]
    jobs = [host.puppet(**place, **variables) for place in placed]
    for job in jobs:
        job.do("await-on", f"begin {name}", "end", *["step"] * steps)
    return jobs


def finish(host, jobs, killed=False):
    for job in jobs:
        if killed:
            job.process.kill()
            job.process.wait()
        else:
            job.exit()
    wait_until(lambda: not host.attached(), "the daemon to see them go")


@pytest.mark.parametrize("ranks", [(None,), (0, 1)], ids=["alone", "ranks"])
def test_launches_that_follow_one_another_in_one_file_are_runs(host, ranks):
    capture = host.start()
    finish(host, launch(host, "before", ranks), killed=True)
    finish(host, launch(host, "after", ranks, steps=5))
    host.ctl("stop", capture, "--format", "none")
    (path,) = (host.folder / "profd-traces").iterdir()

    count = len(ranks)
    assert names(path) == names(path.parent) == {"after": count}
    assert names(path, "--run", 1) == {"before": count}
    assert names(path, "--run", "all") == {"before": count, "after": count}
    said = profctl("diagnose", path).stderr
    assert "only the newest, run 2, is read; choose with --run N" in said
    assert "run 1 is left out" in said and "died without a clean exit" in said
    found = [as_json("diagnose", path, "--run", number)["findings"] for number in (1, 2)]
    assert ["crash" in {each["kind"] for each in findings} for findings in found] == [True, False]
    diff = as_json("diff", path, path, "--before-run", 1)
    assert (diff["before"]["processes"], diff["after"]["processes"]) == (count, count)
    for choice in [], ["--run", 1]:
        exported = profctl("export", path, "--format=csv", "-o", "-", *choice)
        assert (exported.stdout.count(",before,"), exported.stdout.count(",after,")) == (count, count)
        assert exported.stderr == ""


def test_a_retry_under_record_keeps_its_wrapper_and_its_children(host):
    """The wrapper takes no steps and outlives both attempts. Nor is what runs after them an attempt."""
    (host.folder / "train.py").write_text("""if True:
        import subprocess, sys, profd
        for _ in range(3):
            with profd.span(sys.argv[1]):
                pass
            profd.step()
        child = f"import profd\\nwith profd.span('child of {sys.argv[1]}'): pass"
        subprocess.run([sys.executable, "-c", child], check=True)
    """)
    wrapper = """if True:
        import subprocess, sys, profd
        with profd.span("wrapper"):
            for words in ["train.py", "before"], ["train.py", "after"], ["-c", "import profd"]:
                subprocess.run([sys.executable, *words], check=True)
    """
    done = host.ctl("record", "--format", "none", "--", sys.executable, "-c", wrapper)
    assert "only the newest, run 2, is read" in done.stderr
    folder = host.folder / "profd-traces"
    for name, choice in ("after", []), ("before", ["--run", 1]):
        found = names(folder, *choice)
        found.pop("Python GC", None)
        assert found == {"wrapper": 1, name: 3, f"child of {name}": 1}


def test_a_history_parts_a_dead_attempt_from_one_that_has_yet_to_step(host):
    capture = host.start("--history", "1min")
    finish(host, launch(host, "before"), killed=True)
    launch(host, "after", steps=0)
    host.ctl("snapshot", capture, "-o", host.folder / "out")
    assert names(host.folder / "out") == {"after": 1}


def test_jobs_that_ran_at_once_in_one_file_stay_together(host):
    capture = host.start()
    (long,) = launch(host, "long")
    for name in "first", "second":
        launch(host, name)[0].exit()
    long.do("step")
    host.ctl("stop", capture)
    assert names(host.folder / "profd-traces") == {"long": 1, "first": 1, "second": 1}


def test_a_restart_on_several_nodes_leaves_out_the_node_that_failed(host):
    with Host().serve() as failed, Host().serve() as spare:
        captures = {node: node.start() for node in (host, failed)}
        for name, nodes in ("before", [host, failed]), ("after", [host, spare]):
            if spare in nodes:
                captures[spare] = spare.start()
            jobs = {node: launch(node, name, [rank], PROFD_JOB="job") for rank, node in enumerate(nodes)}
            for node in nodes:
                finish(node, jobs[node], killed=name == "before")
        for node, capture in captures.items():
            node.ctl("stop", capture, "--format", "none", "-o", host.folder / "parts")
    profctl("merge", *(host.folder / "parts").iterdir(), "-o", host.folder / "all.profd")
    assert names(host.folder / "all.profd") == {"after": 2}
    assert names(host.folder / "all.profd", "--run", 1) == {"before": 2}


def test_a_link_that_leads_nowhere_costs_a_folder_only_a_warning(host):
    folder = record(host, "work")
    (folder / "latest.profd").symlink_to("gone.profd")
    (folder / "loop.profd").symlink_to("loop.profd")
    assert names(folder) == {"work": 3}
    assert "latest.profd cannot be opened (No such file" in profctl("diagnose", folder).stderr
    assert "cannot open" in profctl("diagnose", folder / "latest.profd", status=1).stderr
    (real,) = (path for path in folder.iterdir() if path.exists())
    real.unlink()
    assert "links that lead nowhere" in profctl("diagnose", folder, status=1).stderr


def test_the_ranks_of_a_requeued_job_join_their_own_attempt(host):
    """Each attempt left only some of its parts, which would make up one job between them."""
    launch = {"SLURM_JOB_ID": 4711, "WORLD_SIZE": 3}
    record(host, "before", RANK=2, **launch)
    for rank in range(2):
        folder = record(host, "after", RANK=rank, SLURM_RESTART_COUNT=1, **launch)
    assert (runs(folder), names(folder)) == ([1, 2], {"after": 6})


@pytest.mark.parametrize("variable", ["MASTER_PORT", "MASTER_ADDR", "SLURM_STEP_ID"])
def test_two_launches_at_once_in_one_allocation(host, variable):
    order = [("a", 0), ("b", 1), ("a", 1), ("b", 0)]
    common = {"SLURM_JOB_ID": 4711, "WORLD_SIZE": 2}
    folder = record_together(
        host, [(name, None, {**common, "RANK": rank, variable: ord(name)}) for name, rank in order]
    )
    assert (names(folder, "--run", 1), names(folder)) == ({"a": 6}, {"b": 6})


@needs_root
@pytest.mark.parametrize("ranked", [True, False])
def test_two_users_with_one_job_name(ranked):
    with Host(PROFD_JOB="train").share().serve() as host:
        (host.folder / "out").mkdir()
        (host.folder / "out").chmod(0o777)
        order = [("a", 1001, 0), ("b", 1002, 1), *[("a", 1001, 1), ("b", 1002, 0)] * ranked]
        launches = [
            (name, uid, {"RANK": rank, "WORLD_SIZE": 2} if ranked else {}) for name, uid, rank in order
        ]
        folder = record_together(host, launches)
        calls = 6 if ranked else 3
        assert (names(folder, "--run", 1), names(folder)) == ({"a": calls}, {"b": calls})


def test_two_commands_at_once_with_one_job_name(host):
    folder = record_together(host, [(name, None, {"PROFD_JOB": "sweep"}) for name in "ab"])
    assert names(folder) == {"b": 3}


def test_the_nodes_of_a_job_with_no_ranks_stay_together(host):
    with Host().serve() as other:
        nodes = [(node, node.puppet(PROFD_JOB="solver"), node.start()) for node in (host, other)]
        for _, job, _ in nodes:
            job.do("await-on", *script("work").splitlines())
        for node, _, capture in nodes:
            node.ctl("stop", capture, "-o", host.folder / "out")
    assert names(host.folder / "out") == {"work": 6}


def test_all_nodes_and_windows_of_a_job_are_one_run(tmp_path):
    assert runs(make_parts(tmp_path / "parts", nodes=40, windows=3, steps=2, operators=1)) == [120]


def test_stored_files_of_the_first_release_are_told_apart(tmp_path):
    for name in "client.profd", "torch.profd":
        shutil.copy(ROOT / "tests/frozen/v1" / name, tmp_path)
    assert runs(tmp_path) == [1, 1]
    assert names(tmp_path) == names(tmp_path / "torch.profd")


def test_python_reads_the_newest_run_too(host):
    record(host, "before")
    program = """if True:
        import json, sys, warnings, profd
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            found = [profd.Result(sys.argv[1], run=run).table("user")[0]["name"] for run in (None, 1)]
        print(json.dumps([found, str(said[0].message)]))
    """
    done = host.ctl("run", "--", sys.executable, "-c", program, record(host, "after"))
    found, warning = json.loads(done.stdout)
    assert found == ["after", "before"] and "only the newest" in warning


# ---- PyTorch's own files ----


def write_window(path, name, start, steps, rank=None, pid=77, **header):
    trace = TorchTrace(rank, pid=pid, start=start, **header)
    for place, step in enumerate(steps):
        trace.step(step, 1000 * place, 1000 * (place + 1))
    trace.span(name, 100, 200)
    trace.write(path)


def test_pytorchs_windows_stay_together_while_their_steps_go_on(tmp_path):
    """Both runs have the same pids, as in a container, or in a notebook that profiles again."""
    for run, name in enumerate(["before", "after"]):
        for window in range(2):
            for rank in range(2):
                start = (10 * run + window) * SECOND
                steps = range(5 * window + 2, 5 * window + 5)
                write_window(tmp_path / f"{name}-{window}-{rank}.json", name, start, steps, rank, 77 + rank)
    assert (runs(tmp_path), names(tmp_path)) == ([4, 4], {"after": 4})


@pytest.mark.parametrize("second_pid", [77, 78])
def test_pytorchs_files_with_no_steps_are_runs_of_their_own(tmp_path, second_pid):
    write_window(tmp_path / "b.json", "before", 0, [])
    write_window(tmp_path / "a.json", "after", SECOND, [], pid=second_pid)
    assert names(tmp_path) == {"after": 1}


def test_a_rank_joins_the_nearest_run_that_lacks_it(tmp_path):
    """The first run lost rank 0, and the clocks of the second differ by more than its length."""
    write_window(tmp_path / "old-1.json", "before", 0, [1, 2], rank=1, pid=1)
    write_window(tmp_path / "new-0.json", "after", 2 * SECOND, [1, 2], rank=0, pid=2)
    write_window(tmp_path / "new-1.json", "after", 2 * SECOND + 50_000, [1, 2], rank=1, pid=3)
    assert names(tmp_path) == {"after": 2}


@pytest.mark.parametrize(("collectives", "expected"), [(True, [2]), (False, [1, 1])])
def test_ranks_an_hour_apart_are_one_run_only_if_their_collectives_fit(tmp_path, collectives, expected):
    for rank in range(2):
        trace = TorchTrace(rank, start=rank * 3600 * SECOND)
        for step in range(5):
            trace.step(step, 1000 * step, 1000 * (step + 1))
            trace.span("gloo:all_reduce" if collectives else "work", 1000 * step + 500, 1000 * step + 600)
        trace.write(tmp_path / f"rank{rank}.json")
    assert runs(tmp_path) == expected


def test_each_run_may_have_a_folder_and_its_warnings_go_with_it(tmp_path):
    write_window(tmp_path / "z/t.json", "before", 0, [1])
    write_window(tmp_path / "a/t.json", "after", SECOND, [1], pid=78)
    (tmp_path / "z/t.json").write_text((tmp_path / "z/t.json").read_text()[:-2])
    assert names(tmp_path) == {"after": 1}
    assert "cut short" not in profctl("summary", tmp_path).stderr
    assert "cut short" in profctl("summary", tmp_path, "--run", 1).stderr


def test_the_real_torch_profiler_twice_in_one_process(tmp_path):
    import torch

    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path))
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    for name in "before", "after":
        with torch.profiler.profile(schedule=schedule, on_trace_ready=handler, acc_events=True) as profiler:
            for _ in range(8):
                with torch.profiler.record_function(name):
                    torch.ones(8).sum()
                profiler.step()
    assert (runs(tmp_path), names(tmp_path)) == ([2, 2], {"after": 4})


# ---- What a folder holds besides ----


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_no_trace_in_a_folder_is_passed_over_in_silence(tmp_path, scheme):
    parts = make_parts(tmp_path / "parts", nodes=1)
    profctl("export", parts, "-o", parts / "n0-w0.json.gz")
    profctl("export", parts, "-o", parts / "n0-w0.hta")
    (parts / "logs").mkdir()
    (parts / "logs/stdout.txt").write_text("")
    assert profctl("summary", f"{scheme}{parts}").stderr == ""

    for name in "worker.pt.trace.json", "node1/deep/t.json", "t.json.zst", "T.JSON":
        write_window(parts / name, "work", 0, [1])
    warnings = as_json("summary", f"{scheme}{parts}")["warnings"]
    left_out = [warning.split("left out ")[1].split(", as")[0] for warning in warnings]
    assert left_out == ["worker.pt.trace.json", "T.JSON, t.json.zst", "node1/"]


def test_folders_that_are_too_deep_are_named_and_links_are_followed(tmp_path):
    write_window(tmp_path / "top/1/2/3/4/t.json", "deep", 0, [1])
    write_window(tmp_path / "elsewhere/t.json", "linked", 0, [1])
    (tmp_path / "top/link").symlink_to(tmp_path / "elsewhere")
    assert names(tmp_path / "top") == {"linked": 1}
    assert "left out 4/, as folders are not searched this deep" in profctl("summary", tmp_path / "top").stderr
