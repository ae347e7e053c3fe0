import shutil

import pytest

from support import bundles


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    return bundles.ranker(tmp_path_factory.mktemp("ranker"))


@pytest.fixture(scope="package")
def bundle(source):
    return bundles.bundled(source, bundles.request(40))


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")
