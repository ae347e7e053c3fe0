"""The C++ runtime. `runtime/` loads and schedules programs; `hosts/` connects it to each host."""

from pathlib import Path

SOURCES = Path(__file__).parent
