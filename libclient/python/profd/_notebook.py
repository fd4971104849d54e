"""The magic `%%profd`, and how a Result looks in a notebook. Nothing here imports IPython."""

from __future__ import annotations

import argparse
import ast
import html
import linecache
import os
import shlex
import sys
from typing import Any, NoReturn

from ._profiler import Profiler
from ._result import Result

_REPORT_HEIGHT = "640px"
# Each option of the magic, and the argument of Profiler that it sets.
_SOURCES = {
    "shapes": "record_shapes",
    "memory": "profile_memory",
    "stacks": "with_stack",
    "modules": "with_modules",
    "flops": "with_flops",
}


def _name_cells(text: str) -> str:
    """A kernel gives each cell the name of a file that it never writes. Its tracebacks say In[3] instead."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return text
    for file in list(linecache.cache):
        label = shell.compile.format_code_name(file)
        if label:
            text = text.replace(file, label[1]).replace(os.path.basename(file), label[1])
    return text


def display_data(result: Result) -> dict[str, str]:
    """The findings are plain HTML, which is shown also where scripts are not run."""
    findings = _name_cells(result.run("diagnose"))
    report = _name_cells(result.run("report", "--output=-"))
    # With no allow-same-origin, the report cannot reach the notebook.
    frame = (
        f'<iframe title="profd report" sandbox="allow-scripts" srcdoc="{html.escape(report)}" '
        f'style="width: 100%; height: {_REPORT_HEIGHT}; border: 1px solid #8884"></iframe>'
    )
    return {"text/plain": findings, "text/html": f"<pre>{html.escape(findings)}</pre>{frame}"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise sys.modules["IPython.core.error"].UsageError(f"{message}\n{self.format_usage()}")


def _parser() -> _Parser:
    parser = _Parser(prog="%%profd", add_help=False, description="Profiles the cell, and shows its report.")
    parser.add_argument("name", nargs="?", default="_profd", help="the variable for the Result, or _profd")
    parser.add_argument("-o", "--output", metavar="PATH", help="also export the trace, as its suffix says")
    parser.add_argument("-q", "--quiet", action="store_true", help="show nothing")
    for source in _SOURCES:
        parser.add_argument(f"--{source}", action="store_true", help=f"also record {source}")
    return parser


def _cell_number(shell: Any) -> int:
    """Newer IPythons count a cell before they run it, and older ones after, but both have stored it."""
    stored = len(shell.history_manager.input_hist_raw) - 1
    return stored or int(shell.execution_count)


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """The code of the cell's statements, and that of a last expression, whose value a notebook shows."""
    source = "\n" + shell.transform_cell(cell)  # the magic is the cell's first line
    file = shell.compile.cache(source, _cell_number(shell))
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = None
    is_silenced = source.rstrip().endswith(";")
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not is_silenced:
        last = shell.compile(ast.Expression(tree.body.pop().value), file, "eval")
    return shell.compile(tree, file, "exec"), last


def _profile_cell(shell: Any, line: str, cell: str) -> object:
    __tracebackhide__ = True  # for IPython
    parser = _parser()
    words = shlex.split(line)
    if {"-h", "--help"} & set(words):
        parser.print_help()
        return None
    options = parser.parse_args(words)
    if not options.name.isidentifier():
        parser.error(f"{options.name!r} cannot be the name of a variable")
    statements, last = _compile(shell, cell)
    profiler = Profiler(**{argument: getattr(options, source) for source, argument in _SOURCES.items()})
    scope = shell.user_global_ns, shell.user_ns
    try:
        with profiler:
            exec(statements, *scope)
            return eval(last, *scope) if last else None
    finally:  # a cell that fails or is interrupted has a profile too
        if profiler.result:
            shell.user_ns[options.name] = profiler.result
            if options.output:
                profiler.export(options.output)
            if not options.quiet:
                sys.modules["IPython.display"].display(profiler.result)


def register(shell: Any) -> None:
    def profd(line: str, cell: str) -> object:
        __tracebackhide__ = True
        return _profile_cell(shell, line, cell)

    profd.__doc__ = _parser().format_help()
    shell.register_magic_function(profd, "cell")
