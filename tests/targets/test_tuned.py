"""Tuning records: where they are found, what they may hold, and how their code is picked."""

import json
from pathlib import Path

import pytest

from pengdnn import PengDNNError
from pengdnn.native import _runtime
from pengdnn.targets import TARGETS, host_target, target_named, with_baselines
from pengdnn.targets.host import best_built_in, own_record_file
from pengdnn.targets.tuned import Record

STORED = Path(__file__).parent / "stored/format1.json"


@pytest.fixture(autouse=True)
def no_record_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("PENGDNN_TARGET", raising=False)
    own_record_file().parent.mkdir()


def test_a_stored_record_of_another_machine_opens():
    target, stock = target_named(str(STORED)), TARGETS["kunpeng920"]
    assert (target.name, target.tuned_for) == ("kunpeng920-tuned-48d01", 0x48D01)
    assert target.extensions == ("dotprod",) and target.arch == "aarch64"
    for name, number in json.loads(STORED.read_text())["tuning"].items():
        assert getattr(target.tuning, name) == number != getattr(stock.tuning, name)
        assert target.tuning.origins[name].source == "made up, for a test"
    assert target.tuning.origins["l1"] == stock.tuning.origins["l1"]
    assert with_baselines([target]) == [target, TARGETS["neon"]]


def test_this_cpus_record_is_the_default_until_a_target_is_named(monkeypatch):
    stock = best_built_in()
    assert host_target() == stock
    record = Record(stock.name, "this", _runtime.cpu_model(), stock.extensions, {"mr": 3})
    own_record_file().write_bytes(record.as_bytes())
    assert host_target() == record.as_target() and host_target().mr == 3
    monkeypatch.setenv("PENGDNN_TARGET", stock.name)
    assert host_target() == stock


def test_another_kind_of_cpu_with_the_same_home_keeps_its_own(monkeypatch):
    stock = best_built_in()
    own_record_file().write_bytes(Record(stock.name, "this", 1, (), {"mr": 3}).as_bytes())
    monkeypatch.setattr("pengdnn.targets.host._runtime.cpu_model", lambda: 0x77)
    assert host_target().mr == stock.mr


def test_a_record_that_this_cpu_cannot_run_is_refused(tmp_path, monkeypatch):
    other = "avx2" if best_built_in().arch == "aarch64" else "neon"
    (tmp_path / "r").write_bytes(Record(other, "other", 1, (), {}).as_bytes())
    monkeypatch.setenv("PENGDNN_TARGET", str(tmp_path / "r"))
    with pytest.raises(PengDNNError, match=f"which needs {other}"):
        host_target()


def test_a_model_takes_one_record_for_each_cpu():
    first, again, other = (Record("neon", "", 7, (), {"mr": n}).as_target() for n in (3, 3, 4))
    assert with_baselines([first, again]) == [first, TARGETS["neon"]]
    with pytest.raises(PengDNNError, match="both neon-tuned-7"):
        with_baselines([first, other])


def edited(**changes):
    return json.dumps(json.loads(STORED.read_text()) | changes).encode()


BAD = {
    "Expecting": STORED.read_bytes()[:90],
    "decode": b"\xff\x00 junk",
    "more than 65,536 bytes": b" " * 100_000,
    "recursion": b"[" * 60_000,
    "wrong type": edited(tuning=[1]),
    "missing": b"{}",
    "a field": edited(cpu_model=-1),
    "later release": edited(format=2),
    "'z80' is unknown": edited(target="z80"),
    "'lanes' is none of": edited(tuning={"lanes": 16}),
    "mr must be from 1 to 16, not 0": edited(tuning={"mr": 0}),
    "not 4.0": edited(tuning={"mr": 4.0}),
    "nr must be one of 16, 32, 64, 128, not 8": edited(target="avx512", tuning={"nr": 8}),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_record_is_named_with_its_fault(reason):
    own_record_file().write_bytes(BAD[reason])
    with pytest.raises(PengDNNError, match=f"tuning-.* is not a usable tuning record: .*{reason}"):
        host_target()
