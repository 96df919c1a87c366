"""Runs the commands of the manual, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.conftest import REPOSITORY


def code_blocks(page, language, heading=""):
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
    assert blocks
    return blocks


def run_commands(page, heading, folder, **variables):
    """Gives their standard output."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
    script = "".join(code_blocks(page, "sh", heading))
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()
    return done.stdout.decode()
