import sys

import pytest

import pengdnn.cli


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process. Returns its output, or its message if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["pengdnn", *map(str, arguments)])
        before = set(tmp_path.iterdir())
        with pytest.raises(SystemExit) as exit:
            pengdnn.cli.main()
        if fails:
            assert set(tmp_path.iterdir()) == before, "a failed command left something behind"
            assert exit.value.code.startswith("pengdnn: error: ") and "\n" not in exit.value.code
            return exit.value.code
        assert exit.value.code == 0
        return capsys.readouterr().out

    return run
