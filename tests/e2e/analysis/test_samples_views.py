"""The samples of a real Python job, in `summary`, `diff` and the exports."""

import gzip
import json
import subprocess
import sys
from collections import defaultdict

import pytest
from exporting import export
from harness import Rig, read_json
from python_rig import PACKAGE
from summaries import by, run_summary, tables

JOB = """\
import sys, threading, time
import profd

def watch():
    threading.Event().wait()

def compute():
    time.sleep(0.03)

def log(seconds):
    time.sleep(seconds)

threading.Thread(target=watch, daemon=True).start()
time.sleep(0.3)
for _ in range(int(sys.argv[1])):
    with profd.span("model", kind="forward"):
        compute()
    log(float(sys.argv[2]))
    profd.step()
"""
LOG_LINE = JOB.splitlines().index("    time.sleep(seconds)") + 1


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two checkouts. The second logs for longer, in fewer steps."""
    with Rig(tmp_path_factory.mktemp("samples")) as rig:
        for name, steps, seconds in (("before", 16, 0.03), ("after", 4, 0.3)):
            (rig.folder / name).mkdir()
            (rig.folder / name / "train.py").write_text(JOB)
            job = [sys.executable, f"{name}/train.py", steps, seconds]
            rig.ctl("record", "-o", name, "--format", "none", "--", *job)
        return [next((rig.folder / name).glob("*.profd")) for name in ("before", "after")]


def test_the_summary_names_the_hottest_function_of_steady_steps(runs):
    found = tables(runs[1])
    hottest = found["hottest"][0]
    assert (hottest["function"], hottest["line"], hottest["state"]) == ("log", LOG_LINE, "sleep")
    assert hottest["file"].endswith("after/train.py")
    (process,) = found["processes"]
    steps = tables(runs[1], "--view", "steps")["steps"]
    steady = [step["total_us"] for step in steps if step["state"] == "whole" and not step["startup"]]
    assert steps[0]["startup"] and process["startup_us"] >= steps[0]["total_us"]
    assert process["step_avg_us"] == pytest.approx(sum(steady) / len(steady))


def test_people_see_how_many_steps_are_averaged_where_that_is_not_all(runs):
    titles, cells = run_summary(runs[1], "--view", "processes").stdout.splitlines()[1:3]
    end = titles.index("Steps in avg") + len("Steps in avg")
    (process,) = tables(runs[1])["processes"]
    assert int(cells[:end].split()[-1]) == process["steady_steps"] < process["steps"]
    assert "Steps in avg" not in run_summary(runs[1], "--view", "processes", "--steps", "0-").stdout


def test_a_python_thread_is_named_after_the_function_that_it_runs(runs):
    threads = tables(runs[0], "--view", "samples", "--idle")["threads"]
    assert [row["thread"] for row in threads].count("watch") == 1


def test_samples_are_chosen_by_phase_and_idle_threads_stay_out(runs):
    def functions(*options):
        rows = tables(runs[0], "--view", "samples", *options)["samples"]
        return {row["function"] for row in rows if row["user"]}

    assert functions() == {"<module>", "compute", "log"}
    assert "watch" in functions("--idle")
    rows = tables(runs[0], "--view", "samples", "--phase", "forward", "--group-by", "span,rank")["samples"]
    assert (rows[0]["function"], rows[0]["span"], rows[0]["rank"]) == ("compute", "model", None)
    (counts,) = tables(runs[0], "--view", "sampling")["sampling"]
    assert 0 <= counts["torn"] < counts["stacks"]


@pytest.mark.parametrize("option", ["--phase", "--state", "--group-by"])
def test_a_wrong_choice_lists_the_right_ones(runs, option):
    done = run_summary(runs[0], option, "sleepy")
    assert done.returncode == 2 and "'sleepy'; choose from" in done.stderr


def test_the_python_package_reads_the_rows(runs):
    script = """
import json, sys, profd
print(json.dumps(profd.Result(sys.argv[1]).table("samples", state="sleep")))
"""
    rows = json.loads(
        subprocess.check_output([sys.executable, "-c", script, runs[1]], env={"PYTHONPATH": PACKAGE})
    )
    log = by("function", [row for row in rows if row["user"]])["log"]
    assert log["line"] == LOG_LINE and log["self_ns"] == log["total_ns"] > 0


def test_diff_names_the_function_that_grew_per_step(runs, rig):
    grown = rig.json("diff", *runs)["functions"]["rows"][0]
    assert (grown["function"], grown["line"]) == ("log", LOG_LINE)
    for side, run in zip(("before_ns", "after_ns"), runs):
        hottest = by("function", [row for row in tables(run)["hottest"] if row["user"]])
        assert grown[side] == pytest.approx(hottest["log"]["per_step_us"] * 1000)


def sampled_stacks(events):
    """The time of each stack of slices, by the name of their track."""
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    stacks, now, times = defaultdict(list), {}, defaultdict(float)
    for each in (each for each in events if each.get("cat") == "sample"):
        stack = stacks[each["tid"]]
        assert names[each["tid"]].endswith(" samples")
        assert each["ts"] >= now.get(each["tid"], 0)
        if stack:
            times[tuple(stack)] += each["ts"] - now[each["tid"]]
        now[each["tid"]] = each["ts"]
        if each["ph"] == "B":
            stack.append(each["name"])
        else:
            stack.pop()
    assert not any(stacks.values())
    return times


def test_a_timeline_draws_samples_on_tracks_of_their_own(runs, tmp_path):
    events = read_json(export(runs[1], tmp_path / "t.json"))["traceEvents"]
    stack = (f"<module> (train.py:{LOG_LINE + 7})", f"log (train.py:{LOG_LINE})", "[sleep]")
    rows = tables(runs[1], "--view", "samples", "--state", "sleep", "--group-by", "line")["samples"]
    sleep_us = next(row["self_us"] for row in rows if row["place"] == f"train.py:{LOG_LINE}")
    assert sampled_stacks(events)[stack] == pytest.approx(sleep_us, rel=0.01)
    plots = {each["name"] for each in events if each["ph"] == "C"}
    assert {"process.cpu_time (s/s)", "process.resident (bytes)"} <= plots


def test_an_import_takes_no_sample_for_a_span(runs, tmp_path):
    views = ("--view", "user,counters")
    imported, recorded = tables(export(runs[1], tmp_path / "t.json"), *views), tables(runs[1], *views)
    assert by("name", imported["user"]).keys() == by("name", recorded["user"]).keys()
    assert imported["counters"] == []


@pytest.mark.parametrize("dialect", ["tensorboard", "hta"])
def test_the_formats_for_analysers_have_no_samples(runs, tmp_path, dialect):
    (file,) = export(runs[1], tmp_path / f"t.{dialect}").iterdir()
    assert {each["ph"] for each in read_json(file)["traceEvents"]} == {"M", "X"}


@pytest.mark.parametrize("name", ["t.pprof", "t.pprof.gz"])
def test_a_profile_is_compressed_once_whatever_its_name(runs, tmp_path, name):
    assert b"after/train.py" in gzip.decompress(export(runs[1], tmp_path / name).read_bytes())


TWO_LINES = """\
import time
def fetch():
    time.sleep(0.9)
    time.sleep(0.3)
fetch()
"""


def test_a_functions_share_is_told_from_that_of_its_hottest_line(host):
    host.serve()
    out = host.new_output()
    told = host.ctl("record", "-o", out, "--", sys.executable, "-c", TWO_LINES).stderr
    hottest = host.json("diagnose", out)["hottest"][0]
    assert (hottest["function"], hottest["line"]) == ("fetch", 3)
    assert hottest["share_percent"] / 2 < hottest["line_percent"] < hottest["share_percent"] - 1
    assert "% at that line" in told and "% at that line" in host.ctl("diagnose", out).stdout
