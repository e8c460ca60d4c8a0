"""The simulator's reports, traces and counts."""

import json
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, example, refusal, source_line, tdm, tdm_json

HAZARDS = BUILD / "tests/sim/hazards"
WARNINGS = {
    "barrier-left-open",
    "cluster-member-left",
    "cluster-shape",
    "mask-too-many",
    "multicast-absent-peer",
    "outstanding-transfers",
}


def report(name, twin="broken", *flags, status=1):
    return tdm_json("sim", *flags, "--", HAZARDS, name, twin, status=status, cwd=ROOT)


@pytest.mark.parametrize("name", tdm("sim", "--", HAZARDS).stdout.split())
def test_each_hazard_and_its_mended_twin(name):
    wanted = name.split(".")[0]
    findings = report(name, status=0 if wanted in WARNINGS else 1)["findings"]
    found = next(each for each in findings if each["id"] == wanted)
    assert found["severity"] == ("warning" if wanted in WARNINGS else "error")
    assert all(site["source"].startswith(("tests/sim/", "gemm/")) for site in found["sites"])
    assert report(name, "mended", "--strict", status=0)["findings"] == []


def test_strict_makes_a_warning_fail():
    assert report("mask-too-many", "broken", "--strict")["warnings"] == 1


def test_a_race_names_both_sides_once():
    (found,) = tdm_json("sim", "--", example("08_broken_pipeline"), status=1, cwd=ROOT)["findings"]
    read, load = sorted(found["sites"], key=lambda site: site["what"])
    assert found["id"] == "refilled-while-read"
    assert (read["wave"], load["wave"]) == (1, 0)
    assert read["what"] == "reads LDS bytes 128 to 255"
    assert "sum +=" in source_line(read)
    assert "async_load" in source_line(load)


def test_a_hang_says_what_never_arrived():
    (poll,) = report("endless-poll")["findings"]
    assert "lacks 1 of 2 arrivals" in poll["sites"][0]["what"]
    (deadlock,) = report("deadlock")["findings"]
    assert "has 2 of 3 arrivals" in deadlock["sites"][0]["what"]


def test_bytes_land_late_even_unchecked():
    assert [
        each["id"] for each in report("trap.not-landed", "broken", "--no-check")["findings"]
    ] == ["trap"]
    assert report("lds-race", "broken", "--no-check", status=0)["findings"] == []


def test_the_programs_own_status_passes_through():
    tdm("sim", "--", "sh", "-c", "exit 7", status=7)
    assert "absent" in refusal("sim", "--", "./absent")


def test_the_summary_counts_bytes():
    (kernel,) = tdm_json("sim", "--summary", "--", example("02_transpose"))["kernels"]
    assert kernel["bytes"]["tdm_load"] == kernel["bytes"]["tdm_store"] == 72 * 200 * 4
    assert kernel["bytes"]["lds_load"] == 3 * 7 * 32 * 32 * 4
    # A column of floats with a pitch of 144 bytes meets each bank twice.
    assert kernel["bank_conflicts"] == 3 * 7 * 32


def test_the_trace_has_each_transfer_within_its_wave():
    tdm("sim", "--trace", "trace.json", "--", example("01_copy"))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    begun = {each["id"]: each["ts"] for each in events if each["ph"] == "b"}
    ended = {each["id"]: each["ts"] for each in events if each["ph"] == "e"}
    assert len(begun) == 20
    assert all(begun[transfer] < ended[transfer] for transfer in begun)
    assert {"wave", "wait for transfers", "workgroup barrier"} <= {
        each["name"] for each in events if each["ph"] == "X"
    }
