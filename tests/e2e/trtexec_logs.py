"""Runs `octavo trtexec`, and reads what it gives as users' scripts and TensorRT Engine Explorer do."""

import json
import re

STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] "
TITLE = r"TensorRT\.trtexec \[TensorRT v\d{6}\] \[b\d+\] # "
QUICK = ("--warmUp=0", "--duration=0", "--threads=1")


def check_log(result, verdict):
    first, *lines, last = result.stdout.splitlines()
    assert re.match(f"&&&& RUNNING {TITLE}", first)
    assert last == first.replace("RUNNING", verdict, 1)
    assert [line for line in lines if not re.match(STAMP + r"\[[IV]\] ", line)] == []
    assert [line for line in result.stderr.splitlines() if not re.match(STAMP + r"\[[WE]\] ", line)] == []
    return result


def trtexec(octavo, *flags, device="cpu"):
    return check_log(octavo("trtexec", *QUICK, f"--device={device}", *flags), "PASSED")


def failure(octavo, *flags):
    result = check_log(octavo("trtexec", *QUICK, "--device=cpu", *flags, status=2), "FAILED")
    assert "try: " in result.stderr
    return result.stderr


def lines_after(log, title):
    lines = [re.sub(STAMP + r"\[I\] ", "", line) for line in log.splitlines()]
    start = lines.index(title) + 1
    return lines[start : lines.index("", start)]


def block(log, title):
    return dict(line.split(": ", 1) for line in lines_after(log, f"=== {title} ==="))


def statistics(text):
    return {
        name: float(ms)
        for name, ms in (re.fullmatch(r"(\S+) = (\S+) ms", p).groups() for p in text.split(", "))
    }


def read(octavo, name):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads((octavo.folder / name).read_text(encoding="ascii"), parse_constant=refuse)
