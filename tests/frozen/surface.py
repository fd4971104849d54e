"""What programs may rely on, as lines of text: symbols, the ABI, options, Python names and JSON fields."""

import ast
import json
import re
import subprocess
import sys

from harness import BUILD, PROFCTL, PROFD, ROOT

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
FREE_FORM = {"metadata", "args", "timers", "notes", "numbers", "system", "system_per_s"}
# profctl and the daemon tell these to each other. No page shows them, so they may change.
INTERNAL_FIELDS = {
    "armed",
    "by_steps",
    "collected",
    "left_out",
    "matched",
    "names_gpu",
    "rounds",
    "sees_all",
    "unwritten_from",
}
INTERNAL_OPTIONS = {"option profd --exit-when-idle"}


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def symbols():
    listing = output("nm", "-D", "--defined-only", BUILD / "lib/libprofd.so")
    return {f"symbol {name}@{version}" for name, version in re.findall(r"(\w+)@@?(\S+)", listing)}


def field_names(body):
    """A union counts as one field, and a callback's parameters as none."""
    body = re.sub(r"(?s)union {.*?}|\)\(.*?\)|\[\d+\]", "", body)
    return [name for name in re.findall(r"(\w+)[,;]", body) if name != "reserved"]


def abi(host):
    """Prototypes, the values of constants, and the place and size of each field."""
    header = ROOT / "libclient/include/profd.h"
    text = re.sub(r"(?s)/\*.*?\*/", "", header.read_text())
    numbers = re.findall(r"PROFD_\w+", " ".join(re.findall(r"(?s)\nenum \w+ {.*?}", text)))
    numbers += ["sizeof(struct profd_arg)", "sizeof(profd_name_t)", "sizeof(profd_span_t)"]
    for name, body in re.findall(r"(?s)\n(struct \w+) {(.*?)\n};", text):
        for field in field_names(body):
            numbers += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    prints = "".join(f'printf("abi {number} %ld\\n", (long)({number}));' for number in numbers)
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {prints} }}'
    output("cc", "-xc", "-", "-o", host.folder / "abi", input=source)
    prototypes = [" ".join(each.split()) for each in re.findall(r"(?m)^PROFD_API ([^;]+);", text)]
    unnamed = {"abi " + re.sub(r" ?\w+(?=[,)])", "", prototype) for prototype in prototypes}
    return unnamed | set(output(host.folder / "abi").splitlines())


def options():
    verbs = re.findall(r"(?m)^  ([a-z]+)  ", output(PROFCTL, "--help"))
    helps = {f"profctl {verb}": output(PROFCTL, verb, "--help") for verb in verbs}
    helps["profd"] = output(PROFD, "--help")
    formats = re.findall(r"(?m)^  ([a-z][\w-]*) ", helps["profctl export"])
    named = {f"verb {verb}" for verb in verbs} | {f"format {name}" for name in formats}
    return named | {
        f"option {command} {option}"
        for command, text in helps.items()
        for line in re.findall(r"(?m)^ +(-.*?)(?:  |$)", text)
        for option in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)
    }


def python_names():
    names = set(output(sys.executable, "-c", PYTHON_NAMES, cwd=BUILD / "lib/profd/python").splitlines())
    return names | set(native_parameters(names))


def native_parameters(public):
    """Functions that are written in C have no signature, but have a stub."""
    stub = ast.parse((ROOT / "libclient/python/profd/_native.pyi").read_text())
    for node in stub.body:
        if isinstance(node, ast.FunctionDef) and f"python profd.{node.name}" in public:
            for place, each in enumerate(node.args.posonlyargs + node.args.args):
                yield f"python profd.{node.name}({each.arg}) {place}"
            yield from (f"python profd.{node.name}({each.arg})" for each in node.args.kwonlyargs)


def key_paths(path, value):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(path, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in FREE_FORM or path.endswith("tables"):
                yield from key_paths(f"{path}.{key}", item)


def trace_fields(folder):
    commands = [["summary", "--view", "all"], ["diagnose"], ["diff", folder / "torch.profd"]]
    traces = [folder / "torch.profd", folder / "client.profd", *folder.glob("sampled.profd")]
    return {
        path
        for command in commands
        for trace in traces
        for path in key_paths(f"json {command[0]} ", json.loads(output(PROFCTL, *command, "--json", trace)))
    }


def daemon_fields(folder, host):
    job = host.puppet()
    answers = {"start": host.json("start")}
    job.do("steps 5", "spans 1")
    answers |= {verb: host.json(verb) for verb in ("ps", "status", "top")}
    answers["stop"] = host.json("stop", "-o", host.new_output())
    answers["ls"] = host.json("ls")
    host.start("--history", "1m")
    job.do("spans 1")
    answers["snapshot"] = host.json("snapshot", "-o", host.new_output())
    answers["merge"] = host.json("merge", folder / "client.profd", "-o", host.folder / "merged.profd")
    answers["doctor"] = host.json("doctor", status=None)
    job.exit()
    paths = {path for verb, answer in answers.items() for path in key_paths(f"json {verb} ", answer)}
    return {path for path in paths if path.rpartition(".")[2] not in INTERNAL_FIELDS}


def surface(folder, host):
    fields = trace_fields(folder) | daemon_fields(folder, host)
    return symbols() | abi(host) | (options() - INTERNAL_OPTIONS) | python_names() | fields
