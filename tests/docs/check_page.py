"""Checks a page's links, and runs its `sh` blocks in order in a scratch folder. `./dev` lines are left to CI itself."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page: Path) -> list[str]:
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    return broken


def run_commands(page: Path, programs: str) -> int:
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    script = "\n".join(line for line in "".join(blocks).splitlines() if not line.startswith("./dev"))
    with tempfile.TemporaryDirectory() as folder:
        for name in ("data", "examples", "tests"):
            Path(folder, name).symlink_to(Path(name).resolve())
        environment = {key: value for key, value in os.environ.items() if key != "MESHWRIGHT_DB"}
        environment.update(PATH=f"{programs}:{os.environ['PATH']}", XDG_DATA_HOME=folder, XDG_CONFIG_HOME=folder)
        return subprocess.run(["bash", "-euxo", "pipefail", "-c", script], cwd=folder, env=environment).returncode


def main() -> int:
    page = Path(sys.argv[1])
    broken = broken_links(page)
    for link in broken:
        print(f"{page}: broken link {link}")
    return run_commands(page, sys.argv[2]) or len(broken)


if __name__ == "__main__":
    sys.exit(main())
