"""The `reactor` command."""

import argparse
import sys

from reactor.cli import compare, config, inside


def main() -> int:
    parser = argparse.ArgumentParser(prog="reactor", description="Tools for the reactor event loop.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    compare.add_command(commands.add_parser("compare", help="measure the signal strategies side by side"))
    config.add_command(commands.add_parser("config", help="print the flags for building C code"))
    inside.add_inspect(commands.add_parser("inspect", help="print what a monitored process is doing"))
    inside.add_top(commands.add_parser("top", help="show the same live"))
    options = parser.parse_args()
    try:
        options.run(options)
    except OSError as error:
        print(f"reactor: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
