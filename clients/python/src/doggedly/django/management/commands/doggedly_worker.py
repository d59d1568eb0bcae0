"""`python manage.py doggedly_worker`."""

from __future__ import annotations

import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from .... import _command
from ..._worker import worker


class Command(BaseCommand):
    help = "Runs the tasks that are enqueued with doggedly.django.Backend."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--backend", default="default", metavar="ALIAS", help="which one of TASKS")
        _command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if code := _command.run(worker(options["backend"], options["queue"]), options):
            sys.exit(code)
