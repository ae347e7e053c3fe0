import subprocess
from pathlib import Path

from support.c_programs import EXAMPLE, assert_example_is_right, built
from support.models import Loaded


def test_c_programs(cli, bundle, source, tmp_path):
    cli("build-lib", "--bundles", "-o", tmp_path)
    assert_example_is_right([built(EXAMPLE, tmp_path)], bundle, Loaded(source))
    subprocess.run([built(Path(__file__).with_name("clients.c"), tmp_path), bundle], check=True)
