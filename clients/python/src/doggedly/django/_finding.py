"""Finds a task by the path that its message names."""

from __future__ import annotations

import importlib.util
import sys
import sysconfig
from pathlib import Path
from typing import Any

from django.apps import apps
from django.utils.module_loading import import_string

from .._outcomes import NoHandler
from ._framework import Task


def find_task(path: str | None) -> Task[..., Any]:
    """Raises `NoHandler` if this program has no such task."""
    module = (path or "").rpartition(".")[0]
    try:
        task = import_string(path) if path and _may_import(module) else None
    except ImportError as error:
        raise NoHandler(f"this program has no task {path!r}: {error}") from None
    if not isinstance(task, Task):
        raise NoHandler(f"this program has no task {path!r}")
    return task


def _may_import(module: str) -> bool:
    """Importing runs code, so a sender may name only the project's own modules and those of its apps."""
    if module in sys.modules:
        return True
    package = module.partition(".")[0]
    if not package or "__main__" in module:
        return False
    if any(app.name.partition(".")[0] == package for app in apps.get_app_configs()):
        return True
    spec = importlib.util.find_spec(package)
    places = [spec.origin] if spec and spec.origin else list((spec and spec.submodule_search_locations) or [])
    libraries = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    is_a_library = any(Path(place).is_relative_to(folder) for place in places for folder in libraries)
    return not is_a_library and package not in sys.stdlib_module_names
