"""An export or a refresh that is killed at any step of writing leaves the old bundle whole."""

import subprocess
import sys

import pengdnn
from pengdnn.bridges.model_folders import highest_version
from support import bundles

# It dies as it is about to touch the folder for the nth time.
DYING = """
import itertools, os, sys
base, steps, counter = sys.argv.pop(1), int(sys.argv.pop(1)), itertools.count()
def watch(event, arguments):
    if event in ("open", "os.mkdir", "os.rename") and f"{base}/.pengdnn" in str(arguments[0]):
        next(counter) == steps and os.kill(os.getpid(), 9)
sys.addaudithook(watch)
import pengdnn.cli
pengdnn.cli.main()
"""


def test_at_every_step(tmp_path):
    (base := tmp_path / "versions").mkdir()
    old, new = (bundles.ranker(tmp_path, seed) for seed in (0, 1))
    bundles.bundled(old, bundles.request(8), base / "1")
    commands = ["refresh", base / "1", "--from", new], ["export", new]
    for step in range(99):
        command = [sys.executable, "-c", DYING, base, str(step), *commands[step % 2]]
        status = subprocess.run([*command, "-o", base / "2"], capture_output=True).returncode
        pengdnn.load(base / "1", check_all=True)
        if highest_version(base).name == "2":
            break
        assert status == -9
    assert step > 15
    bundles.assert_agree(base / "2", new, bundles.request(8))
    assert len(list(base.glob(".pengdnn*/model"))) == 0
