import os
import sys


def is_verbose() -> bool:
    return os.environ.get("PENGDNN_VERBOSE", "") not in ("", "0")


def verbose(message: str) -> None:
    """Print a line under PENGDNN_VERBOSE, in the form that the native runtime uses too."""
    if is_verbose():
        print(f"pengdnn: {message}", file=sys.stderr)
