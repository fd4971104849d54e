"""The report's flame graph, plots and diagnosis in real Chromium, mostly on samples of known times."""

import sys

from harness import Rig
from report_page import activate, choose, go, in_card, tour
from reports import HOSTILE_NAMES, sampled_trace

CRASHING_JOB = """\
import time
import profd

def check(step):
    time.sleep(0.02)
    if step == 5:
        raise ValueError("<b>no such</b> label")

for step in range(9):
    check(step)
    profd.step()
"""


def widths(browser):
    """Of the flame graph's boxes, in percent."""
    return browser.evaluate("""Object.fromEntries(
        [...document.querySelectorAll('.flame > div > div')].map(box =>
            [box.firstChild.data, Math.round(100 * box.offsetWidth / box.parentElement.offsetWidth)]))""")


def test_the_flame_graph_follows_its_filters_search_and_keys(browser, show, tmp_path):
    show(sampled_trace(tmp_path / "t.profd"))
    go(browser, "samples")
    choose(browser, "Compare", "No comparison")
    choose(browser, "Time", "Steady steps")
    choose(browser, "Rank", "Rank 0")
    assert browser.texts(".total") == ["130 ms in the average step"]
    assert widths(browser) == {
        "All": 100,
        "main": 100,
        "model": 46,
        "Layer.forward": 46,
        "log": 31,
        "save": 23,
    }

    browser.press("/", *"LAYER")
    assert browser.texts(".found") == ["Layer.forwardnn/layers.py"]
    choose(browser, "Frames", "All lines")
    assert browser.texts(".found") == ["Layer.__call__nn/layers.py:100", "Layer.forwardnn/layers.py:200"]
    assert browser.texts(".picked") == ["Matches take 60.0 ms, 46.2%."]

    activate(browser, ".flame")
    browser.press("ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert widths(browser) == {"All": 100, "main": 100, "log": 100}
    assert "/job/train.py:20" in browser.texts("#tip")[0]
    browser.evaluate("document.querySelector('.flame > div > div').click()")
    assert widths(browser)["log"] == 31

    choose(browser, "State", "Waiting for a file")
    assert widths(browser) == {"All": 100, "main": 100, "save": 100}
    choose(browser, "Phase", "Forward")
    assert browser.texts(in_card("Flame graph", ".empty")) == ["No sample passes these filters."]
    choose(browser, "State", "All states")
    assert browser.texts(".total") == ["60.0 ms in the average step"]


def test_a_rank_and_the_slow_steps_are_compared_with_the_rest(browser, show, tmp_path):
    def differences():
        cells = browser.texts('[aria-label^="Where they differ"] td')
        return list(zip(cells[0::6], cells[3::6], strict=True))

    show(sampled_trace(tmp_path / "t.profd"))
    go(browser, "samples")
    choose(browser, "Time", "Steady steps")
    choose(browser, "Compare", "Rank 2 against the rest")
    assert differences() == [("tokenize", "30.0 ms"), ("log", "-30.0 ms")]
    choose(browser, "Compare", "Slow steps against the rest")
    assert browser.texts(".total") == ["400 ms in the average step, against 100 ms"]
    assert differences() == [("save", "300 ms")]


def test_the_overview_is_of_steady_steps_and_shows_where_the_time_went(browser, show, tmp_path):
    show(sampled_trace(tmp_path / "t.profd", ranks=1))
    assert browser.texts(".tile b")[:3] == ["130 ms", "400 ms", "5.00 s"]
    assert {"0 ms", "400 ms"} <= set(browser.texts(in_card("Each step", "text")))
    assert len(browser.texts(in_card("Each step", ".beyond"))) == 1
    goodput = browser.texts(in_card("Goodput: what the run went into", ".shares > *"))
    assert goodput[:3] == ["Start-up", "5.00 s", "79.4%"]
    # The job has forward passes alone.
    assert "Blocked" in browser.texts(in_card("What inference went into", ".shares > *"))
    assert browser.texts(".hottest > b")[0] == "46.2%"
    assert browser.texts(".hottest > p")[0].startswith("/job/train.py:10 in model, calling Layer.forward")

    go(browser, "system")
    activate(browser, in_card("CPU, in percent of one core", ".chart"))
    browser.press("Home")
    assert browser.texts("#tip div") == ["All threads50.0%"]


def test_the_names_of_functions_stay_text(browser, show, tmp_path):
    name = "".join(HOSTILE_NAMES)
    show(sampled_trace(tmp_path / "t.profd", ranks=2, stacks=3, name=name + "\x1b"))
    texts = tour(browser)
    assert name + r"\x1b" in texts["overview"]
    assert name + r"\x1b" in texts["samples"]
    go(browser, "timeline")
    browser.press("/", *"</script>", "Enter")
    assert browser.texts(".picked b") == [name + r"\x1b (train.py:30)"]
    assert browser.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_real_crash_shows_its_line_and_traceback(browser, show, tmp_path):
    (tmp_path / "train.py").write_text(CRASHING_JOB)
    with Rig(tmp_path) as rig:
        rig.ctl("record", "--format", "none", "-o", "out", "--", sys.executable, "train.py", status=1)
    show(tmp_path / "out")
    assert "<b>no such</b> label" in browser.texts(".finding")[0]
    assert "train.py:7 in check" in browser.texts(".finding .location")[0]
    assert "train.py" in browser.texts(".finding pre")[0]
    texts = tour(browser)
    assert "check" in texts["samples"]
    assert "Resident memory" in texts["system"]
