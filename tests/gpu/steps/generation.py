"""The ends of a batch's sequences, which profd copies from the GPU without waiting for it."""

import sys

import pytest
from settings import BUNDLE

pytestmark = pytest.mark.usefixtures("needs_torch")


def test_a_sequence_that_has_ended_adds_no_tokens(bench):
    trace = bench.recorded("generation", [sys.executable, BUNDLE / "jobs/generating_job.py", 2, 5, 3])
    steps = [span["args"] for span in trace.of("user_annotation") if "stage" in span["args"]]
    assert [step["tokens"] for step in steps] == [3, 3, 2, 1, 1]
