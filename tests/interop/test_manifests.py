"""The Kubernetes manifest against Kubernetes' own schemas, and the Containerfile against a parser."""

import json
import subprocess

import pytest
from harness import PROFD, ROOT
from installs import CACHE, run

TOOLS = CACHE / "manifests/bin"
MANIFEST = ROOT / "systemd/kubernetes/daemonset.yaml"


def parsed(expression, path):
    """What `expression` makes of the open `file`, in the tools' own environment."""
    script = "import json, sys, yaml, dockerfile_parse; file = open(sys.argv[1], 'rb')\n"
    script += f"print(json.dumps({expression}))"
    return json.loads(run(TOOLS / "python", "-c", script, path))


def validate(path, *options):
    command = [TOOLS / "kubernetes-validate", "--strict", *options, path]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def objects():
    return {each["kind"]: each for each in parsed("list(yaml.safe_load_all(file))", MANIFEST)}


def test_the_manifest_fits_the_schemas(objects):
    done = validate(MANIFEST)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("INFO") == len(objects) == 3


def test_the_checker_refuses_a_misspelled_field(tmp_path):
    (tmp_path / "wrong.yaml").write_text(MANIFEST.read_text().replace("hostPID:", "hostPid:"))
    done = validate(tmp_path / "wrong.yaml")
    assert done.returncode != 0 and "hostPid" in done.stdout


def test_the_daemon_accepts_the_manifests_arguments_and_config(objects, tmp_path):
    pod = objects["DaemonSet"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert mounts.keys() == {volume["name"] for volume in pod["volumes"]}
    ((name, text),) = objects["ConfigMap"]["data"].items()
    (tmp_path / name).write_text(text)
    *arguments, config = container["args"]
    assert config == f"{mounts['config']}/{name}"
    assert set(arguments[1::2]) == {mounts["runtime"], mounts["state"]}
    run(PROFD, "--check-config", *arguments, tmp_path / name)


def test_the_image_runs_the_daemon_without_root():
    steps = parsed(
        "dockerfile_parse.DockerfileParser(fileobj=file).structure", ROOT / "systemd/Containerfile"
    )
    last = {step["instruction"]: step["value"] for step in steps}
    assert (last["USER"], json.loads(last["ENTRYPOINT"])) == ("profd", ["profd"])
    run(PROFD, "--check-config", "--config", ROOT / "systemd/profd.conf", *json.loads(last["CMD"]))
