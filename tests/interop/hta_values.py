"""Prints what HolisticTraceAnalysis finds in a folder of traces, as JSON. Has its own environment."""

import json
import sys

from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
breakdown = analysis.get_temporal_breakdown(visualize=False)
idle, _ = analysis.get_idle_time_breakdown(
    list(breakdown["rank"]), visualize=False, consecutive_kernel_delay=30
)
frames = {"breakdown": breakdown, "idle": idle, "overlap": analysis.get_comm_comp_overlap(visualize=False)}
print(json.dumps({name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}))
