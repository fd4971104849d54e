"""Whichever module an attached job imports first, the import works and profd's hooks fit."""

import pytest
from python_rig import rig as rig
from pythons import every_python

# profd watches these, or they import one that it watches.
FIRST_IMPORTS = """threading pickle importlib.util runpy asyncio logging multiprocessing.process
multiprocessing.popen_fork concurrent.futures.process"""

# With -S no .pth file runs, and one such as that of setuptools would have loaded some of these already.
JOB = """
import os, sitecustomize, sys
for module in sys.argv[1:]:
    command = [sys.executable, "-S", "-c", f"import sitecustomize, {module}; print('{module}')"]
    os.spawnv(os.P_WAIT, sys.executable, command)
"""


@pytest.mark.parametrize("python", every_python())
def test_any_module_may_be_imported_first(rig, python):
    modules = FIRST_IMPORTS.split()
    trace = rig.trace_of(python, "-S", "-c", JOB, *modules)
    assert trace.output.split()[: len(modules)] == modules, trace.errors
    assert len(trace.processes) == 1 + len(modules)
    assert [each["metadata"] for each in trace.processes if "does not fit" in str(each["metadata"])] == []


@pytest.mark.parametrize("python", every_python())
def test_finding_a_watched_module_imports_no_other(rig, python, tmp_path):
    """The other could import the watched one in turn, as importlib.util does threading in some releases."""
    (tmp_path / "library.py").touch()
    source = """
import sitecustomize, sys
from profd import _imports
_imports.after_import("library", "os", "getpid")
before = set(sys.modules)
import library
print(*set(sys.modules) - before)
"""
    trace = rig.trace_of(python, "-S", "-c", source, PYTHONPATH=tmp_path)
    assert trace.output.splitlines()[0] == "library"
