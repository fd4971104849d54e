"""The runs of the benchmark, and the judging of a diagnosis against a run's right answer."""

import ast
import configparser
import dataclasses
import json
import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
SETS = ("first", "second", "third")


@dataclasses.dataclass(frozen=True)
class Case:
    """One run of a script. README.md explains the fields from `torchrun` on."""

    set: str
    script: str
    arguments: tuple
    torchrun: str = ""
    kind: str = "none"
    rank: str = ""
    function: str = ""
    also: str = ""
    says: str = ""
    shows: str = ""

    @property
    def name(self):
        return "-".join([self.set, self.script, *self.arguments])

    @property
    def source(self):
        return HERE / self.set / f"{self.script}.py"

    @property
    def is_healthy(self):
        return self.kind == "none"


def read_cases():
    cases = []
    for name in SETS:
        answers = configparser.ConfigParser(interpolation=None)
        answers.read_string((HERE / name / "answers.ini").read_text())
        for title in answers.sections():
            script, *arguments = title.split()
            cases.append(Case(name, script, tuple(arguments), **answers[title]))
    return cases


def lines_of(source, function):
    """The lines of every function with that name. Going by lines takes in their comprehensions too."""
    lines = set()
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            first = min(each.lineno for each in [node, *node.decorator_list])
            lines.update(range(first, node.end_lineno + 1))
    assert lines, f"{source} has no function {function}"
    return lines


def lies_in(location, source, function):
    in_script = Path(location["file"] or "").name == source.name
    return in_script and location["line"] in lines_of(source, function)


def judge_finding(case, finding, source):
    locations = finding["locations"]
    if case.rank and finding["ranks"] != [int(case.rank)]:
        return f"blames the ranks {finding['ranks']}, not {case.rank}"
    if not locations:
        return "has no location"
    if case.function and not any(lies_in(locations[0], source, name) for name in case.function.split()):
        return f"is at {locations[0]['function']}, not {case.function}"
    for name in case.also.split():
        if not any(lies_in(location, source, name) for location in locations):
            return f"has no location in {name}"
    if case.says.lower() not in json.dumps(finding).lower():
        return f"does not say '{case.says}'"
    return None


def judge_text(case, text, source):
    """For what is worth showing without a finding: one line must have the words and the place."""
    wanted = lines_of(source, case.shows)
    for line in text.splitlines():
        numbers = re.findall(rf"{re.escape(source.name)}:(\d+)", line)
        if case.says.lower() in line.lower() and wanted.intersection(map(int, numbers)):
            return None
    return f"does not show '{case.says}' in {case.shows}"


def judge(case, findings, text, source):
    """Returns what is wrong with a diagnosis, or None. `source` is the script as it was when it ran."""
    kind = findings[0]["kind"] if findings else "none"
    if kind not in case.kind.split():
        return f"should be {case.kind}"
    if findings:
        return judge_finding(case, findings[0], source)
    return judge_text(case, text, source) if case.shows else None
