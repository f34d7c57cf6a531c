"""`python -m kernelc` is the command-line tool."""

import os
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).resolve().parent
    for tool in (package / "bin/kernelc", package.parent.parent / "bin/kernelc"):
        if tool.exists():
            os.execv(tool, [str(tool), *sys.argv[1:]])
    sys.exit("kernelc: error: the command-line tool is not installed with this package")


if __name__ == "__main__":
    main()
