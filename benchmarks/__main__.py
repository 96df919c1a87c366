"""Runs benchmarks and prints their figures as Markdown; with --page, rewrites their sections of that page."""

import argparse
import importlib
import re
import tempfile
import time
import traceback
from pathlib import Path


def section(part: str, data: Path) -> str:
    module = importlib.import_module(f"benchmarks.{part}")
    lines = [f"## {part}", "", str(module.__doc__).strip(), "", f"`make bench PARTS={part} DATA=FOLDER`", ""]
    lines += ["| What | aislemap | Peer | Times as fast |", "|---|---|---|---|"]
    with tempfile.TemporaryDirectory(prefix="aislemap-bench-") as scratch:
        for figure in module.run(data, Path(scratch)):
            ratio = "" if figure.ratio is None else f"{figure.ratio:,.1f}"
            lines.append(f"| {figure.what} | {figure.ours} | {figure.peer} | {ratio} |")
            print(lines[-1], flush=True)
    return "\n".join(lines) + "\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", help="modules of benchmarks/")
    parser.add_argument("--data", type=Path, required=True, help="the folder of evaluation data")
    parser.add_argument("--page", type=Path)
    arguments = parser.parse_args()
    failed = []
    for part in arguments.parts:
        print(f"{time.strftime('%H:%M:%S')} {part}", flush=True)
        try:
            text = section(part, arguments.data.resolve())
        except Exception:  # the other parts take an hour, and are worth having
            traceback.print_exc()
            failed.append(part)
            continue
        if arguments.page:
            page = arguments.page.read_text(encoding="utf-8")
            old = re.search(rf"^## {part}\n.*?(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
            arguments.page.write_text(page.replace(old[0], text) if old else page + text, encoding="utf-8")
    if failed:
        raise SystemExit(f"these parts failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
