"""`python -m doggedly worker app:worker`."""

import argparse
import logging
import pkgutil
import sys
import traceback

from . import _command
from ._worker.worker import Worker


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m doggedly")
    command = parser.add_subparsers(dest="command", required=True).add_parser("worker", help="run a worker")
    command.add_argument("worker", metavar="MODULE:NAME", help="where the Worker is, such as app:worker")
    _command.add_arguments(command)
    options = parser.parse_args()

    module, _, name = options.worker.partition(":")
    try:
        worker = pkgutil.resolve_name(f"{module}:{name or 'worker'}")
    except (ModuleNotFoundError, AttributeError, ValueError) as error:
        # An error that comes from within the user's module needs its traceback.
        if _is_from_within(error, module):
            raise
        command.error(f"{options.worker}: {error}; give a module and a name in it, such as app:worker")
    if not isinstance(worker, Worker):
        command.error(f"{options.worker} is a {type(worker).__name__}, and no doggedly.Worker")

    # This does nothing if the module has set up logging itself.
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s")
    return _command.run(worker, vars(options))


def _is_from_within(error: Exception, module: str) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__name__") == module for frame in frames)


if __name__ == "__main__":
    sys.exit(main())
