"""paddle.profiler on profd: `import profd.compat.paddle as profiler`.

The enums, make_scheduler, RecordEvent and load_profiler_result are Paddle's own, so the two can be mixed.
"""

from paddle.profiler import (
    ProfilerState,
    ProfilerTarget,
    RecordEvent,
    SortedKeys,
    SummaryView,
    TracerEventType,
    load_profiler_result,
    make_scheduler,
)

from ._profiler import Profiler, export_chrome_tracing, export_protobuf

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "SummaryView",
    "TracerEventType",
    "export_chrome_tracing",
    "export_protobuf",
    "load_profiler_result",
    "make_scheduler",
]
