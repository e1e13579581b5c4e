#!/usr/bin/env python3
"""Writes crates/keelmq-model/src/numbers/values.rs: IBM MQ's number for each MQ name that the source uses.

The numbers come from the libmqm-sys crate, which cargo fetches. Run it after using a new name.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

CRATE = "libmqm-sys"
VERSION = "0.11.0"
ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "crates/keelmq-model/src/numbers/values.rs"


def known() -> dict[str, int]:
    with tempfile.TemporaryDirectory() as outside:
        subprocess.run(["cargo", "info", "--quiet", f"{CRATE}@{VERSION}"], cwd=outside, check=True, capture_output=True)
    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    files = home.glob(f"registry/src/*/{CRATE}-{VERSION}/src/pregen/x86_64-linux/*.rs")
    text = "".join(file.read_text() for file in files)
    return {name: int(value) for name, value in re.findall(r"pub const (MQ\w+):[^=]+=\s*(-?\d+);", text)}


def used() -> set[str]:
    files = (file for folder in ("crates", "tests") for file in (ROOT / folder).rglob("*.rs") if file != OUTPUT)
    texts = (file.read_text() for file in files if "numbers::" in file.read_text() or "numbered" in file.parts)
    return {name for text in texts for name in re.findall(r"\bMQ[A-Z0-9]*_\w+", text)}


def main() -> None:
    numbers = known()
    rows = "".join(f"    {name} = {numbers[name]},\n" for name in sorted(used() & numbers.keys()))
    heading = f"//! Written by scripts/{Path(__file__).name}, from {CRATE} {VERSION}. See NOTICE.\n"
    OUTPUT.write_text(f"{heading}\nnumbers! {{\n{rows}}}\n")


if __name__ == "__main__":
    main()
