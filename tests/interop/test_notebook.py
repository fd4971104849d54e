"""`%%profd` and the display of a Result, in a real Jupyter kernel."""

import html
import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import CACHE, PATIENCE_S
from python_rig import PACKAGE, Trace
from python_rig import rig as rig

PYTHON = CACHE / "trainers/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`make test-interop` installs Jupyter's kernel")

CELLS = {
    "load": "%load_ext profd\nimport profd, time",
    "loop": """%%profd -o loop.json
for number in range(12):
    with profd.span("</pre><script>load", kind="loading"):
        time.sleep(0.02)
    profd.step(4)
number + 1
""",
    "later": "print(number, [row['samples'] for row in _profd.table('steps')][:12])",
    "failure": "%%profd mine --stacks --quiet\ndef fail():\n    raise KeyError('on purpose')\nfail()",
    "kept": "print([row['calls'] for row in mine.table('function') if row['name'].endswith('(2): fail')])",
    "result": "profd.Result('loop.json')",
    "misuse": "%%profd --shape-s\nnever = 1",
    "mixed": """%%profd
until = time.monotonic() + 1
while time.monotonic() < until:
    pass
time.sleep(1)
""",
    "stepless": "%%profd\ndef fetch():\n    time.sleep(1.5)\nfetch()",
}


@pytest.fixture(scope="module")
def cells(rig):
    home = {"IPYTHONDIR": rig.folder / "ipython", "JUPYTER_DATA_DIR": rig.folder / "jupyter"}
    printed = subprocess.check_output(
        [PYTHON, Path(__file__).with_name("jobs") / "notebook_cells.py"],
        input=json.dumps(CELLS),
        env=rig.environment(PYTHONPATH=PACKAGE, **home),
        cwd=rig.folder,
        text=True,
        timeout=3 * PATIENCE_S,
    )
    return json.loads(printed)


def test_a_cell_runs_as_it_would_alone_and_leaves_its_result(rig, cells):
    assert cells["loop"]["outputs"]["execute_result"]["data"]["text/plain"] == "12"
    assert cells["later"]["outputs"]["stream"]["text"] == f"11 {[4] * 12}\n"
    assert len(Trace(rig.folder / "loop.json").named("</pre><script>load")) == 12


def test_findings_and_the_report_are_shown_below_the_cell_and_for_any_result(cells):
    for shown in cells["loop"]["outputs"]["display_data"], cells["result"]["outputs"]["execute_result"]:
        findings, page = shown["data"]["text/plain"], shown["data"]["text/html"]
        assert "load" in findings.lower()
        assert page.startswith(f"<pre>{html.escape(findings)}</pre><iframe ")
        assert "<script" not in page


def test_a_cell_that_fails_does_so_as_usual_and_has_a_profile(cells):
    assert cells["failure"]["status"] == "error"
    assert cells["failure"]["outputs"]["error"]["ename"] == "KeyError"
    assert "display_data" not in cells["failure"]["outputs"]
    assert cells["kept"]["outputs"]["stream"]["text"] == "[1]\n"


def test_a_traceback_names_the_cell_by_its_number(cells):
    number = list(CELLS).index("failure") + 1
    traceback = "".join(cells["failure"]["outputs"]["error"]["traceback"])
    assert set(re.findall(r"In\[(\d+)\]", traceback)) == {str(number)}
    assert "_notebook.py" not in traceback


def test_a_cell_with_no_steps_is_judged_as_a_whole(cells):
    findings = cells["stepless"]["outputs"]["display_data"]["data"]["text/plain"]
    assert re.search(r"went:\n +work .*\n(    .*\n)*    blocked ", findings), findings
    number = list(CELLS).index("stepless") + 1
    assert re.search(rf"they call:\n.* In\[{number}\]:3 in fetch\n", findings), findings


def test_a_cell_with_no_spans_is_not_said_to_gain_nothing(cells):
    findings = cells["mixed"]["outputs"]["display_data"]["data"]["text/plain"]
    assert "sleeps" in findings and "Gain" not in findings


def test_a_wrong_option_is_named(cells):
    assert cells["misuse"]["status"] == "error"
    assert "unrecognized arguments: --shape-s" in cells["misuse"]["outputs"]["stream"]["text"]


def test_the_report_works_inside_the_notebooks_page(cells, chromium, tmp_path):
    """The test takes the frame out of its sandbox, so as to look into it."""
    output = cells["loop"]["outputs"]["display_data"]["data"]["text/html"]
    page = tmp_path / "notebook.html"
    page.write_text(output.replace(' sandbox="allow-scripts"', ""))
    chromium.open(page)
    chromium.wait_for("frames[0].document.querySelector('main[data-section], main [data-section]')")
    chromium.evaluate("frames[0].document.querySelector('nav a[href=\"#timeline\"]').click()")
    chromium.wait_for("frames[0].document.querySelector('nav a[aria-current=true]')?.hash != '#overview'")
    assert chromium.evaluate("frames[0].location.href") == "about:srcdoc#timeline"
    assert chromium.errors == []
