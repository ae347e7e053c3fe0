import os
import sys


def verbose(message: str) -> None:
    """Print a line under PENGDNN_VERBOSE, in the form that the native runtime uses too."""
    if os.environ.get("PENGDNN_VERBOSE", "") not in ("", "0"):
        print(f"pengdnn: {message}", file=sys.stderr)
