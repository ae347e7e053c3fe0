"""The models that a command is given."""

from pathlib import Path

from pengdnn.bridges.model_folders import highest_version
from pengdnn.cli import output


def chosen_versions(*folders: Path) -> list[Path]:
    """The highest version in each folder. Prints which it took, wherever there was a choice."""
    versions = list(map(highest_version, folders))
    for folder, version in zip(folders, versions, strict=True):
        if version != folder:
            output.say(f"Using version {version.name}, the highest in {folder}.")
    return versions
