"""The units, under a real systemd, with real users."""

import json
import subprocess

import pytest
from capture_rig import Puppet, Timeline
from harness import ROOT, wait_until
from machine import Machine, needs_machine

pytestmark = needs_machine

CONFIG = "/etc/profd/profd.conf"
DROP_IN = "/etc/systemd/system/profd.service.d/test.conf"


@pytest.fixture(scope="module")
def booted():
    with Machine() as machine:
        machine.install_build()
        machine.add_users("alice", "bob", "carol")
        machine.sh("usermod --append --groups profd carol")
        yield machine


@pytest.fixture
def node(booted):
    """With the socket listening, the default config, no trace, and no daemon yet."""
    yield booted
    for process in booted.processes:
        booted.kill(process)
    booted.processes.clear()
    booted.put(ROOT / "systemd/profd.conf", CONFIG)
    booted.sh(
        f"""systemctl stop profd.socket profd
        rm -rf /var/lib/profd
        if [ -e {DROP_IN} ]; then rm {DROP_IN}; systemctl daemon-reload; fi
        systemctl reset-failed
        systemctl start profd.socket"""
    )


def override(node, text):
    node.path(DROP_IN).parent.mkdir(exist_ok=True)
    node.path(DROP_IN).write_text(f"[Service]\n{text}\n")
    node.sh("systemctl daemon-reload")


def job_of(node, user, *wrapper, **variables):
    """Returns the puppet, with what `ps` says of it as `shown`."""
    before = node.attached()
    job = Puppet(node.spawn(*wrapper, "puppet", user=user, env=variables))
    (job.shown,) = node.wait_for_processes(1, lambda process: process["pid"] not in before)
    return job


def journal(node, *matches):
    """What the running daemon has logged."""
    invocation = f"_SYSTEMD_INVOCATION_ID={node.unit('InvocationID')}"
    lines = node.execute("journalctl", "--output=json", invocation, *matches).stdout.splitlines()
    return [json.loads(line) for line in lines]


def stored(node, user, trace):
    return Timeline(node.ctl("export", trace["name"], "-o", "-", user=user).stdout.encode())


def diagnosis(node, check, **options):
    return next(
        each for each in node.json("doctor", status=None, **options)["checks"] if each["check"] == check
    )


def wait_for_successor(node, pid):
    wait_until(lambda: node.unit("MainPID") not in ("0", pid), "a new daemon")


def test_a_job_starts_a_daemon_that_has_no_privilege_and_reports_its_status(node):
    assert node.unit("ActiveState") == "inactive"
    job = Puppet(node.spawn("puppet", user="alice"))
    wait_until(lambda: node.unit("StatusText") == "Processes: 1; captures: 0", "the status line")
    assert node.unit("ActiveState") == "active"

    lines = node.path(f"/proc/{node.unit('MainPID')}/status").read_text().splitlines()
    status = {key: value.split() for key, value in (line.split(":", 1) for line in lines)}
    assert status["Uid"] == node.sh("id -u profd").stdout.split() * 4
    assert {int(status[key][0], 16) for key in ("CapEff", "CapPrm", "CapBnd", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert "infinity" not in [node.unit(key) for key in ("MemoryMax", "CPUQuotaPerSecUSec", "TasksMax")]
    assert node.json("status")["io"] == "io_uring"

    node.start(user="alice")
    wait_until(lambda: node.unit("StatusText") == "Processes: 1; captures: 1", "the status line")
    job.do("begin work", "end")
    assert node.stop(user="alice").outline() == ["work"]


def test_the_units_are_valid_and_the_exposure_is_at_most_2(node):
    verified = node.sh("systemd-analyze verify --man=no profd.service profd.socket")
    assert verified.stdout + verified.stderr == ""
    node.sh("systemd-analyze security --threshold=20 profd.service")


def test_a_daemon_started_by_hand_leaves_the_sockets_alone(node):
    assert "systemctl stop profd.socket" in node.execute("profd", status=1).stderr
    assert node.json("status")["service"]
