"""A back end for Django's tasks framework, which enqueues in the ORM's transaction.

INSTALLED_APPS = [..., "doggedly.django"]
TASKS = {"default": {"BACKEND": "doggedly.django.Backend"}}

`python manage.py doggedly_worker` runs the tasks.
"""

from ._backend import Backend
from ._worker import worker

__all__ = ["Backend", "worker"]
