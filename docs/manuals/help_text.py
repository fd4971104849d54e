"""Reads what a program or a verb prints for --help."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path
from typing import NamedTuple


class Option(NamedTuple):
    spellings: list[str]
    value: str  # what the help calls it; empty for a flag
    text: str


class Help(NamedTuple):
    usage: str
    paragraphs: list[str]
    lists: dict[str, dict[str, str]]  # by heading, such as "Options": each term and its text

    @property
    def summary(self) -> str:
        return self.paragraphs[0].split(". ")[0].rstrip(".")

    @property
    def options(self) -> list[Option]:
        found = []
        for term, text in self.lists.get("Options", {}).items():
            words = term.replace(", ", " ").split()
            value = "" if words[-1].startswith("-") else words.pop()
            found.append(Option(words, value, text))
        return found


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, encoding="utf-8")


def read_list(lines: str) -> dict[str, str]:
    unwrapped = re.sub(r"\n {8,}", " ", lines)
    # A term that fills its column has only one space after it.
    term = r"(?:-\w, )?--[\w-]+(?: [A-Z]\S*)?|\S+"
    return dict(re.findall(rf"(?m)^ +({term}) *(.*)$", unwrapped))


def read_help(*command: str | Path) -> Help:
    usage, *blocks = output_of(*command, "--help").strip().split("\n\n")
    found = Help(usage.removeprefix("Usage: "), [], {})
    for block in blocks:
        if listed := re.fullmatch(r"(?s)(\w[\w ]*):\n( .*)", block):
            found.lists[listed[1]] = read_list(listed[2])
        else:
            found.paragraphs.append(" ".join(block.split()))
    return found
