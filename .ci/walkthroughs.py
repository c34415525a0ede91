"""Runs the `sh` blocks of the walk-throughs, and fails if one prints other than the `csv` block after it.

Usage: `python3 .ci/walkthroughs.py FOLDER-OF-THE-BINARY PAGE...`
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"```sh\n(.*?)```\n(?:\n```csv\n(.*?)```)?", re.DOTALL)


def main() -> None:
    environment = os.environ | {"PATH": f"{Path(sys.argv[1]).resolve()}{os.pathsep}{os.environ['PATH']}"}
    for page in sys.argv[2:]:
        blocks = BLOCK.findall(Path(page).read_text(encoding="utf-8"))
        if not any(shown for _, shown in blocks):
            sys.exit(f"{page} shows no output")
        with tempfile.TemporaryDirectory() as folder:
            for commands, shown in blocks:
                printed = subprocess.check_output(["sh", "-ec", commands], cwd=folder, env=environment, text=True)
                if printed != shown:
                    sys.exit(f"{page}:\n{commands}printed\n{printed}and the page shows\n{shown}")


if __name__ == "__main__":
    main()
