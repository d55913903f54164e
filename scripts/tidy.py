"""Runs clang-tidy on source files, as a build folder compiles them.

The files of a unity build's unit are checked together, which takes a third of the time. They are concatenated
rather than included, because some checks look only at the main file.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRECOMPILED = re.compile(r" -Winvalid-pch -include (\S+)")
# readability-duplicate-include forgets what it has seen when a macro changes.
SEPARATOR = "#define OCTAVO_NEXT_FILE\n#undef OCTAVO_NEXT_FILE"


@dataclass
class Unit:
    file: Path
    command: str
    directory: str
    origins: list[str]  # Of each line of a concatenated file, as PATH:LINE.


def concatenate(sources: list[Path], file: Path) -> list[str]:
    lines: list[tuple[str, str]] = []
    for source in sources:
        text = f"{source.read_text()}\n{SEPARATOR}"
        lines += [(line, f"{source}:{number}") for number, line in enumerate(text.split("\n"), 1)]
    file.write_text("".join(f"{line}\n" for line, _ in lines))
    return [origin for _, origin in lines]


def make_units(build: Path, wanted: set[Path]) -> list[Unit]:
    units = []
    left = set(wanted)
    for index, entry in enumerate(json.loads((build / "compile_commands.json").read_text())):
        compiled = Path(entry["file"])
        members = [compiled]
        if compiled.parent.name == "Unity":
            members = [Path(path) for path in re.findall(r'#include "(.+)"', compiled.read_text())]
        sources = [member.resolve() for member in members if member.resolve() in left]
        if not sources:
            continue
        left -= set(sources)
        unit = Unit(sources[0], re.sub(r" --param=\S+", "", entry["command"]), entry["directory"], [])
        if len(sources) > 1:
            unit.file = build / "lint" / f"{index}.cpp"
            unit.origins = concatenate(sources, unit.file)
            unit.command += "".join(f' -iquote "{folder}"' for folder in sorted({s.parent for s in sources}))
        unit.command = unit.command.replace(str(compiled), str(unit.file))
        units.append(unit)
    if left:
        sys.exit(f"No command in {build} compiles " + ", ".join(map(str, sorted(left))))
    return units


def precompile(units: list[Unit], folder: Path) -> None:
    """Clang cannot read what GCC has precompiled, so it makes its own wherever several units share that."""
    groups = defaultdict(list)
    for unit in units:
        if found := PRECOMPILED.search(unit.command):
            groups[found[1]].append(unit)
    for index, (header, group) in enumerate(groups.items()):
        result, option = folder / f"{index}.pch", ""
        if len(group) > 2:
            # It serves only one level of optimization.
            flags = shlex.split(PRECOMPILED.split(group[0].command)[0])[1:]
            command = ["clang++-22", *flags, "-O0", "-w", "-fpch-instantiate-templates", "-x", "c++-header"]
            subprocess.run([*command, header, "-o", result], check=True)
            option = f" -O0 -include-pch {result}"
        for unit in group:
            unit.command = PRECOMPILED.sub(option, unit.command)


def passes(unit: Unit, database: Path) -> bool:
    # Version 22 skips the system's headers, which halves the time.
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy", f"-p={database}"]
    command += ["--extra-arg=-fno-caret-diagnostics", str(unit.file)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    output = result.stdout
    if unit.origins:
        place = rf"{re.escape(str(unit.file))}:(\d+)"
        output = re.sub(place, lambda found: unit.origins[int(found[1]) - 1], output)
        output = re.sub(r"(?m)^ *\d+ \|", "      |", output)  # The numbers beside quoted lines.
    print(output, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    database = build / "lint"
    database.mkdir(exist_ok=True)
    units = make_units(build, {file.resolve() for file in arguments.files})
    precompile(units, database)
    entries = [{"file": str(u.file), "command": u.command, "directory": u.directory} for u in units]
    (database / "compile_commands.json").write_text(json.dumps(entries))
    units.sort(key=lambda unit: -len(unit.origins))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, database), units))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
