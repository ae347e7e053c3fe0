"""Runs oneDNN's own test program, and reads who computed each case."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

SLOWER = "a later implementation is faster"
TRAINING = "training needs more outputs"
# Mistrusted results were right, but too many of them were zero for benchdnn to count them.
_RIGHT = ("PASSED", "MISTRUSTED")
_RESULT = re.compile(r"^\d+:([A-Z_]+) .*?__REPRO: (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    command: str
    state: str
    implementation: str
    reason: str
    """Why we declined it, if we were asked."""

    @property
    def is_ours(self):
        return self.implementation.startswith("pengdnn:")

    @property
    def ran(self):
        return self.state in _RIGHT

    @property
    def has_failed(self):
        """benchdnn is told that every type is supported, which for oneDNN itself is not so."""
        if self.state == "UNIMPLEMENTED":
            return not re.search(r"f16|f8_|f4_|e8m0", self.command)
        return not self.ran and self.state != "SKIPPED"


@dataclass(frozen=True)
class Benchdnn:
    run: Callable[..., CompletedProcess]
    cache: Path
    folder: Path
    """For batch files."""

    @property
    def program(self):
        return self.cache / "build/tests/benchdnn/benchdnn"

    @property
    def inputs(self):
        return self.cache / "source/tests/benchdnn/inputs"

    @property
    def version(self):
        text = (self.cache / "source/CMakeLists.txt").read_text()
        return re.search(r'PROJECT_VERSION "(\d+\.\d+)', text)[1]

    def listed(self, driver, batch):
        """The options of each of a batch file's cases."""
        options = "--mode=L", "--allow-enum-tags-only=0", f"--batch={batch}"
        printed = self.run(self.program, f"--{driver}", *options).stdout
        commands = (command for _, command in _RESULT.findall(printed))
        return [re.sub(r"--(mode=L|\w+) ", "", command) for command in commands]

    def results(self, driver, commands: Sequence[str]):
        batch = self.folder / driver
        batch.write_text("".join(f"--reset {command}\n" for command in commands))
        # A fast reference is another oneDNN primitive, and so would be ours too.
        options = "-v5", "--allow-enum-tags-only=0", "--fast-ref=false"
        process = self.run(self.program, f"--{driver}", *options, f"--batch={batch}")
        cases, start = [], 0
        for found in _RESULT.finditer(process.stdout.partition("= Failed cases summary")[0]):
            printed, start = process.stdout[start : found.start()], found.end()
            before, _, after = printed.partition("oneDNN implementation: ")
            reason = re.search(r"dispatch,pengdnn,.*,(\S.*),[^,]+:\d+$", before, re.MULTILINE)
            implementation = after.partition("\n")[0]
            cases.append(Case(found[2], found[1], implementation, reason[1] if reason else ""))
        assert f"tests:{len(cases)} " in process.stdout, process.stdout[-2000:] + process.stderr
        assert "CPU reference" not in process.stdout
        return cases
