"""A folder of src/ includes only the folders that the top CMakeLists.txt lists before it."""

import re

import pytest

from scripts.harness.program import ROOT

ORDER = re.search(r"foreach\(folder ([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
PUBLIC = "octavo"


def included_paths(folder):
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cpp", ".cuh"):
            for path in re.findall(r'^\s*#\s*include\s*"([^"]*)"', file.read_text(), re.MULTILINE):
                yield file.relative_to(ROOT), path


def forbidden_includes(folder, allowed):
    prefixes = tuple(f"{name}/" for name in allowed)
    return [
        f"{file} includes {path}"
        for file, path in included_paths(folder)
        if ".." in path or not path.startswith(prefixes)
    ]


def allowed_for(folder):
    if folder == "cli":
        return [PUBLIC, "base", "report", "cli"]
    below = ORDER[: ORDER.index(folder)]
    if folder.startswith("backends/"):  # They stand side by side.
        below = [name for name in below if not name.startswith("backends/")]
    return [PUBLIC, *below, folder]


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_includes_only_those_below_it(folder):
    assert forbidden_includes(ROOT / "src" / folder, allowed_for(folder)) == []


@pytest.mark.parametrize("folder", ["include", "examples"])
def test_public_code_includes_nothing_internal(folder):
    assert forbidden_includes(ROOT / folder, [PUBLIC]) == []


def test_every_source_is_in_a_listed_folder():
    listed = [ROOT / "src" / folder for folder in ORDER]
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    assert [path for path in files if not any(map(path.is_relative_to, listed))] == []
