from importlib.metadata import version
from pathlib import Path

from modrec.cli import setup


def pieces(cli):
    return {piece["name"]: piece for piece in cli("doctor", "--json").json["pieces"]}


def test_doctor_says_what_is_there_and_how_to_get_the_rest(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MODREC_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("FINN_ROOT", raising=False)
    (tmp_path / "vivado").touch(0o755)
    found = pieces(cli)
    assert found["torch"]["found"] == version("torch")
    assert found["Vivado"]["found"] == str(tmp_path / "vivado")
    assert not found["FINN"]["installed"] and not found["Vitis HLS"]["installed"]
    assert "modrec setup finn" in cli("doctor").out
    assert "[methods]" in pieces(cli)["scikit-learn"]["get"]


def test_doctor_reports_a_wrong_finn_root_and_goes_on(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("FINN_ROOT", str(tmp_path))
    assert "has no src/finn" in pieces(cli)["FINN"]["get"]


def test_setup_checks_every_name_before_it_installs_any(cli, monkeypatch):
    installed = []
    monkeypatch.setitem(setup.INSTALLERS, "finn", lambda: installed.append(1) or Path("python"))
    assert "'vivado'; choose from finn, verilator" in cli("setup", "finn", "vivado").refusal()
    assert not installed
    assert cli("setup", "FINN", "--json").json == {"finn": "python"}
