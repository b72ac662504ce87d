"""Environments outside the checkout. PyTorch is gigabytes, so they link to the dependencies that are installed here."""

import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def needed(extras):
    """The names of all that pyproject.toml asks for, however indirectly."""
    found, waiting = set(), [("owlstream", extra) for extra in ("", *extras)]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in found:
            found.add(wanted)
            own = PROJECT["optional-dependencies"].get(extra, PROJECT["dependencies"])
            for one in map(Requirement, own if name == "owlstream" else distribution(name).requires or []):
                if one.marker is None or one.marker.evaluate({"extra": extra}):
                    waiting += [(canonicalize_name(one.name), more) for more in ("", *one.extras)]
    return {name for name, _ in found} - {"owlstream"}


@pytest.fixture(scope="session")
def make_environment():
    def make(folder, *extras):
        """A virtual environment with the declared dependencies alone, and no owlstream."""
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        for installed in map(distribution, {"pip", *needed(extras)}):
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(installed.locate_file(top))
        return folder

    return make


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "--quiet", folder], check=True)
    in_tree = [*git, f"--git-dir={folder}/.git", f"--work-tree={ROOT}"]
    subprocess.run([*in_tree, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*in_tree, "commit", "--quiet", "--message", "The working tree"], cwd=ROOT, check=True)
    subprocess.run([*git, "reset", "--quiet", "--hard"], cwd=folder, check=True)
    return folder
