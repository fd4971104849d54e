"""Input beyond a limit is refused with its cause, within a cap on memory and on processor time."""

import gzip
import resource
import struct
import subprocess

import pytest
from harness import BUILD, PROFD

MIB = 2**20
EVENT = b'{"traceEvents": [{"ph": "i", "ts": 1, "pid": 1, "name": "kept", "args": {"a": '


def capped(rig, *arguments, megabytes=256, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return rig.ctl(*arguments, preexec_fn=cap, **options)


def bomb(folder, head, filler, megabytes, tail=b""):
    """A gzip file of about a thousandth of what it holds."""
    member = gzip.compress(filler * (MIB // len(filler)))
    (folder / "bomb.json.gz").write_bytes(gzip.compress(head) + member * megabytes + gzip.compress(tail))
    return "bomb.json.gz"


@pytest.mark.parametrize(
    ("head", "filler", "message"),
    [
        (EVENT + b'"', b"x", "4 MiB"),
        (b'{"', b"x", "4 MiB"),
        (EVENT, b"1", "512"),
        (EVENT, b"[", "24"),
        (b'{"a": ', b'{"a":', "24"),
        (b"", b"\0", "give a .profd file"),
    ],
    ids=["string", "key", "number", "lists", "objects", "zeros"],
)
def test_a_gzip_bomb_of_10_gib_is_refused_at_its_start(rig, head, filler, message):
    assert message in capped(rig, "summary", bomb(rig.folder, head, filler, 10240), status=1).stderr


@pytest.mark.parametrize(
    ("head", "filler", "tail", "warning"),
    [
        (EVENT, b" ", b"1}}]}", ""),
        (EVENT + b"[", b'"' + b"x" * 1021 + b'",', b"1]}}]}", "past an event's first 4 MiB"),
        (EVENT + b'1}}], "a": [', b'"' + b"x" * 1021 + b'",', b"1]}", "did not fit in 4 MiB"),
    ],
    ids=["spaces", "arguments", "top-level"],
)
def test_what_is_skipped_is_not_held(rig, head, filler, tail, warning):
    done = capped(rig, "export", bomb(rig.folder, head, filler, 160, tail), "-o", "-", megabytes=128)
    assert '"kept"' in done.stdout and warning in done.stderr


@pytest.mark.parametrize(
    ("kind", "message"),
    [("understated", "it does not decompress"), ("names", "need more than 512 MiB of memory")],
)
def test_a_zstd_bomb_is_refused(rig, kind, message):
    with open(rig.folder / "bomb.profd", "wb") as file:
        subprocess.run([BUILD / "tests/rigs/make_bomb", kind], stdout=file, check=True)
    assert message in capped(rig, "summary", "bomb.profd", megabytes=768, status=1).stderr


def test_a_block_that_claims_4_gib_is_refused(rig):
    block = struct.pack("<Q4I2Q", 1, 6, 1, 8, 2**32 - 1, 0, 0) + bytes(8)
    (rig.folder / "large.profd").write_bytes(b"\x89PROFD\r\n" + struct.pack("<II", 1, 0) + block)
    assert "over 16 MiB" in capped(rig, "summary", "large.profd", status=1).stderr


def test_an_endless_config_file_is_refused(rig):
    done = capped(rig, "--check-config", "--config", "/dev/zero", program=PROFD, status=1)
    assert "/dev/zero is over 1 MiB" in done.stderr


def test_a_tmpdir_that_is_gone_is_named_once_and_another_folder_serves(rig):
    (rig.folder / "trace.json").write_bytes(EVENT + b"1}}]}")
    gone = rig.folder / "gone"
    done = rig.ctl("export", "trace.json", "-o", "-", env={"TMPDIR": str(gone)})
    assert '"kept"' in done.stdout
    assert done.stderr.count(f"TMPDIR is {gone}, where no file can be made (No such file or directory)") == 1
    assert "TMPDIR" not in rig.ctl("export", "trace.json", "-o", "-", env={"TMPDIR": str(rig.folder)}).stderr
