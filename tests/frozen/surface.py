"""What programs may rely on, as lines of text: symbols, options, Python names and JSON fields."""

import json
import re
import subprocess
import sys

from harness import BUILD, PROFCTL, PROFD

# profd.compat.paddle needs Paddle, so tests/interop compares it with the original instead.
PYTHON_NAMES = """
import importlib, inspect
def describe(path, thing):
    print("python", path)
    if inspect.isclass(thing):
        for name, member in vars(thing).items():
            if not name.startswith("_"):
                describe(f"{path}.{name}", member)
    if inspect.isfunction(thing) or inspect.isclass(thing) and inspect.isfunction(thing.__init__):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            by_place = parameter.kind < parameter.VAR_POSITIONAL
            if parameter.name != "self":
                print("python", f"{path}({parameter.name})", *[place] * by_place)
names = ["profd", "profd.compat.torch", "profd.compat.ppe", "profd.compat.mindspore"]
for module in map(importlib.import_module, names):
    for name in module.__all__:
        describe(f"{module.__name__}.{name}", getattr(module, name))
"""
# Below these, keys are the user's own, or depend on what was found.
FREE_FORM = {"metadata", "args", "timers", "notes", "numbers"}


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def symbols():
    listing = output("nm", "-D", "--defined-only", BUILD / "lib/libprofd.so")
    return {f"symbol {name}@{version}" for name, version in re.findall(r"(\w+)@@?(\S+)", listing)}


def options():
    verbs = re.findall(r"(?m)^  ([a-z]+)  ", output(PROFCTL, "--help"))
    helps = {f"profctl {verb}": output(PROFCTL, verb, "--help") for verb in verbs}
    helps["profd"] = output(PROFD, "--help")
    return {
        f"option {command} {option}"
        for command, text in helps.items()
        for line in re.findall(r"(?m)^ +(-.*?)(?:  |$)", text)
        for option in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)
    }


def python_names():
    return set(output(sys.executable, "-c", PYTHON_NAMES, cwd=BUILD / "lib/profd/python").splitlines())


def key_paths(path, value):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(path, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in FREE_FORM:
                yield from key_paths(f"{path}.{key}", item)


def trace_fields(folder):
    commands = [["summary", "--view", "all"], ["diagnose"], ["diff", folder / "torch.profd"]]
    return {
        path
        for command in commands
        for trace in (folder / "torch.profd", folder / "client.profd")
        for path in key_paths(f"json {command[0]} ", json.loads(output(PROFCTL, *command, "--json", trace)))
    }


def daemon_fields(host):
    job = host.puppet()
    answers = {"start": host.json("start")}
    job.do("steps 5", "spans 1")
    answers |= {verb: host.json(verb) for verb in ("ps", "status", "top")}
    answers["stop"] = host.json("stop", "-o", host.new_output())
    answers["ls"] = host.json("ls")
    job.exit()
    return {path for verb, answer in answers.items() for path in key_paths(f"json {verb} ", answer)}


def surface(folder, host):
    return symbols() | options() | python_names() | trace_fields(folder) | daemon_fields(host)
