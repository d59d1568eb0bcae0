"""The back end for Django's tasks, in the site of `django_site`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def in_the_site(database, *arguments):
    variables = os.environ | {"DJANGO_SETTINGS_MODULE": "settings", "DATABASE_URL": database}
    site = Path(__file__).with_name("django_site")
    return subprocess.run([sys.executable, *arguments], cwd=site, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("check", ["transactions", "failures"])
def test_in_a_site(database, sweeping, check):
    ran = in_the_site(database, "checks.py", check)
    assert ran.returncode == 0, ran.stderr


def test_a_database_without_an_outbox_is_refused():
    enqueue = "from shop.tasks import count; count.enqueue()"
    ran = in_the_site("sqlite3:///:memory:", "-m", "django", "shell", "--command", enqueue)
    assert "'default', which is no PostgreSQL" in ran.stderr
