import re

import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_torch():
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Log:
    """What PENGDNN_VERBOSE has printed."""

    def __init__(self, capsys):
        self._capsys, self._text = capsys, ""

    @property
    def text(self):
        self._text += self._capsys.readouterr().err
        return self._text

    @property
    def programs(self):
        return self.text.count("built a program")

    @property
    def left_to_pytorch(self):
        return dict(re.findall(r"pengdnn: (\S+) stays with PyTorch.*?: (.*)", self.text))


@pytest.fixture
def log(capsys, monkeypatch):
    monkeypatch.setenv("PENGDNN_VERBOSE", "1")
    return Log(capsys)
