"""Runs `camtuner pretrain` as a script, with the same options."""

import sys

from camtuner.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "pretrain")
    main()
