"""One script under paddle.profiler and under profd.compat.paddle, and the examples."""

import json
import re
import subprocess
from collections import Counter

import pytest
from harness import BUILD, PATIENCE_S, ROOT, read_json, spans
from paddle_rig import JOBS, paddle_python, running_rig

TABLES = [
    "Device",
    "Overview",
    "Model",
    "Distribution",
    "Operator",
    "Memory Manipulation",
    "UserDefined",
    "Memory",
]


rig = pytest.fixture(running_rig, scope="module", name="rig")


def run(rig, name, *arguments):
    """In a folder of that name. Returns what the script printed, to each stream."""
    (rig.folder / name).mkdir()
    options = {"cwd": rig.folder / name, "env": {"PYTHONPATH": str(BUILD / "lib/profd/python")}}
    process = rig.spawn(paddle_python(), *arguments, stderr=subprocess.PIPE, **options)
    output, errors = process.communicate(timeout=2 * PATIENCE_S)
    assert process.returncode == 0, errors
    return output, errors


def report_of(rig, name, module):
    return json.loads(run(rig, name, JOBS / "paddle_profiled.py", module)[0].splitlines()[-1])


@pytest.fixture(scope="module")
def theirs(rig):
    return report_of(rig, "theirs", "paddle.profiler")


@pytest.fixture(scope="module")
def ours(rig):
    return report_of(rig, "ours", "profd.compat.paddle")


@pytest.mark.parametrize(
    "case", ["cycles", "range", "range from zero", "none", "every step", "improper", "timer only"]
)
def test_states_callbacks_steps_and_warnings(ours, theirs, case):
    assert ours["schedules"][case] == theirs["schedules"][case]


def test_steps_keep_their_numbers_after_a_restart_or_a_new_step_num(ours, theirs):
    assert ours["resumed"] == theirs["resumed"] == [["ProfileStep#2"], ["ProfileStep#35"]]


def test_targets_with_no_collector_warn_and_are_dropped(ours, theirs):
    assert ours["missing_targets"] == theirs["missing_targets"]
    assert ours["missing_targets"][2:] == [2, ["CPU"]]


def test_file_names(rig, ours, theirs):
    def shapes(files):
        without_pid = {
            folder: [re.sub(r"pid_\d+", "pid_N", name) for name in names] for folder, names in files.items()
        }
        return {folder: [re.sub(r"\d", "0", name) for name in names] for folder, names in without_pid.items()}

    assert shapes(ours["files"]) == shapes(theirs["files"])
    trace = read_json(rig.folder / "ours/json" / ours["files"]["json"][0])
    assert len(spans(trace, "Linear")) == 2


def test_every_span_has_the_same_name_and_count(ours, theirs):
    counts = {name: count for name, count in ours["tables"]["counts"].items() if name != "Python GC"}
    assert counts == theirs["tables"]["counts"]
    assert counts["matmul dygraph"] == 6
    assert {"Process Cpu Utilization", "System Cpu Utilization"} <= {*ours["tables"]["extra"]} & {
        *theirs["tables"]["extra"]
    }


def split(text):
    """The lines of each table, without the wording of its note."""
    text = re.sub(
        r"(?ms)^Note:\n.*?^(?=-+$)", "Note:\n", text.partition(" Flops Profiler Begin")[0].rstrip("-")
    )
    tables = re.findall(r"(?ms)^-+(\w[\w ]*?) Summary(.*?)(?=^-+\w[\w ]* Summary|\Z)", text)
    return {name: body.splitlines() for name, body in tables}


def layout(lines):
    """Rows in any order, with names and counts but no measured value. Widths stay, up to the timings'."""

    def plain(line):
        line = re.sub(r"-+Thread: \d+-+", "Thread", line)
        line = re.sub(r"-?\d+\.\d\d\b", "T", line)
        line = re.sub(r"(?<=T) +", " ", line)
        return re.sub(r"(T / T / T / T / T )\d+ *$", r"\1FLOPs", line)

    return Counter(map(plain, lines))


@pytest.mark.parametrize("table", TABLES[:-1])
def test_tables_have_the_same_layout_rows_and_calls(ours, theirs, table):
    mine, original = (split(report["tables"]["whole"]) for report in (ours, theirs))
    assert list(mine) == list(original) == TABLES
    if table == "Overview":  # the longest is not indented
        assert mine[table][5].startswith("ProfileStep ")
    unstretched = [[re.sub(r"-{30,}", "---", line) for line in each[table]] for each in (mine, original)]
    assert layout(map(squeeze_timings, unstretched[0])) == layout(map(squeeze_timings, unstretched[1]))
    if (
        max(map(len, re.findall(r"\S+(?: / \S+){4}", "\n".join(mine[table] + original[table]))), default=0)
        <= 40
    ):
        assert layout(mine[table]) == layout(original[table])


def squeeze_timings(line):
    """A column of timings grows on a slow machine."""
    return re.sub(r"(Ratio\(%\)|/ \S+) {2,}", r"\1  ", line)


def test_memory_table(ours, theirs):
    def allocations(report):
        lines = split(report["tables"]["whole"])["Memory"]
        rows = [re.split(r" {2,}", line.strip()) for line in lines if " Allocated  " in line]
        return lines[0], lines[3:6], {row[0]: (row[2], row[4]) for row in rows if row[2] != "0"}

    assert allocations(ours) == allocations(theirs)
    assert allocations(ours)[2]["matmul dygraph"] == ("6", str(3 * 4 * (6 + 1) * 4))


@pytest.mark.parametrize("call", ["threads", "one", "open"])
def test_the_arguments_of_summary(ours, theirs, call):
    def rows(report):
        tables = split(report["tables"][call])
        return {
            name: Counter(re.sub(r"([ -])\1+", r"\1", line) for line in layout(lines).elements())
            for name, lines in tables.items()
        }

    assert rows(ours) == rows(theirs)


def test_sorting(ours):
    least = [
        float(found)
        for found in re.findall(
            r"  \S+ / \S+ / \S+ / (\S+) / \S+  +0", "\n".join(split(ours["tables"]["threads"])["Operator"])
        )
    ]
    assert least == sorted(least) and len(set(least)) > 5


def test_flops(ours):
    whole = ours["tables"]["whole"]
    assert re.search(rf"(?m)^matmul dygraph .* {3 * 2 * 4 * (8 * 6 + 6)} +$", whole)
    tree = re.findall(r"(?m)^( *\w+) latency: .*, FLOPs: (\d+), FLOPS: ", whole)
    assert tree[1:7] == [
        ("Sequential", "484"),
        ("  Linear", "408"),
        ("    matmul", "384"),
        ("    add", "24"),
        ("  ReLU", "24"),
        ("    relu", "24"),
    ]


def test_step_info(ours, theirs):
    assert [infos for infos, _ in ours["timer"]] == [infos for infos, _ in theirs["timer"]]
    assert ours["timer"][0][0][:2] == [
        " reader_cost: 0.25000 s batch_cost: 4.00000 s ips: 7.000 images/s",
        "",
    ]


def test_the_closing_table_counts_the_steps_after_the_tenth(ours, theirs):
    for (_, mine), (_, original) in zip(ours["timer"], theirs["timer"], strict=True):
        assert (
            mine.splitlines()[:1] + mine.splitlines()[2:4]
            == original.splitlines()[:1] + original.splitlines()[2:4]
        )
        assert [len(line) for line in mine.splitlines()] == [len(line) for line in original.splitlines()]
        assert "|    batch_cost   |     15.00000    |     14.00000    |       inf       |" in original
    assert ours["timer"][0][1].splitlines()[1:] == [
        "Reader Ratio: 2.000%",
        "Time Unit: s, IPS Unit: images/s",
        "|                 |       avg       |       max       |       min       |",
        "|   reader_cost   |     0.25000     |     0.25000     |     0.25000     |",
        "|    batch_cost   |     12.50000    |     14.00000    |     11.00000    |",
        "|       ips       |     2.24000     |     2.54545     |     2.00000     |",
    ]


def test_what_cannot_be_honoured_raises_or_warns(ours):
    expected = {
        "format": "ValueError: format must be 'json' or 'pb'",
        "path": "ValueError: path must name",
        "unit": "ValueError: time_unit",
        "sort": "TypeError: sorted_by",
        "views": "TypeError: views",
        "early export": "nothing to export",
        "early summary": "nothing to summarise",
        "early step": "no effect",
        "early step_info": "ProfilerError: step_info() needs a running profiler",
        "scheduler": "TypeError: scheduler",
        "range": "AssertionError: the range",
        "state": "TypeError: the scheduler must return",
        "targets": "TypeError: targets",
        "timer only": "timer_only records no trace",
        "types alone": "custom_device_types has no effect",
        "custom device": "CUSTOM_DEVICE is not supported in current context",
        "second start": "already running",
        "device type": "'npu'",
    }
    assert {case: text for case, text in ours["refusals"].items() if expected.pop(case) not in text} == {}
    assert not expected


def test_the_example(rig):
    output, errors = run(rig, "example", ROOT / "examples/paddle_profiler.py")
    assert "Perf Summary" in output and "Operator Summary" in output and "ProfilerWarning" not in errors
    (path,) = (rig.folder / "example/paddle-log").iterdir()
    steps = [span["name"] for span in spans(read_json(path)) if span["name"].startswith("ProfilerStep")]
    assert steps == [f"ProfilerStep#{number}" for number in range(5, 10)]


def test_the_example_of_a_vendors_device(rig):
    output, errors = run(rig, "vendor", ROOT / "examples/paddle_vendor.py", BUILD / "examples/libacme.so")
    assert "ProfilerWarning" not in errors
    tables = split(output)
    assert any(re.match(r"GPU0 +\d+\.\d\d ", line) for line in tables["Device"])
    assert any(re.match(r"acme_multiply +3 ", line) for line in tables["Kernel"])
    assert any(re.match(r"  Kernel +3 ", line) for line in tables["Overview"])
    (forward,) = (line for line in tables["Model"] if line.startswith("  Forward "))
    assert forward.split()[-1] == "100.00"
