"""Runs a statement on the connection of whichever database library the program uses. None of them is imported here."""

from __future__ import annotations

import sys
from typing import Any

from ._outbox_sql import Statement
from .errors import Invalid

_SQLALCHEMY = ("sqlalchemy.engine.Connection", "sqlalchemy.orm.Session", "sqlalchemy.orm.scoped_session")
_SQLALCHEMY_ASYNC = tuple(
    f"sqlalchemy.ext.asyncio.{name}" for name in ("AsyncConnection", "AsyncSession", "async_scoped_session")
)
_DJANGO = ("django.db.backends.base.base.BaseDatabaseWrapper", "django.utils.connection.ConnectionProxy")
_CONNECTIONS = ("psycopg.Connection", "psycopg2.extensions.connection", *_DJANGO)
_CURSORS = ("psycopg.Cursor", "psycopg2.extensions.cursor", "django.db.backends.utils.CursorWrapper")
_PSYCOPG_ASYNC = ("psycopg.AsyncConnection", "psycopg.AsyncCursor")
_ASYNCPG = ("asyncpg.Connection",)


def execute(connection: Any, statement: Statement) -> None:
    if _is_one_of(connection, _SQLALCHEMY):
        connection.execute(*_for_sqlalchemy(statement))
    elif _is_one_of(connection, _CONNECTIONS):
        with connection.cursor() as cursor:
            cursor.execute(*_with_percent_signs(statement))
    elif _is_one_of(connection, _CURSORS):
        connection.execute(*_with_percent_signs(statement))
    elif _is_one_of(connection, (*_SQLALCHEMY_ASYNC, *_PSYCOPG_ASYNC, *_ASYNCPG)):
        raise Invalid("connection: it is asynchronous, so await the function whose name ends in _async")
    else:
        raise _unknown(connection)


async def execute_async(connection: Any, statement: Statement) -> None:
    if _is_one_of(connection, _SQLALCHEMY_ASYNC):
        await connection.execute(*_for_sqlalchemy(statement))
    elif _is_one_of(connection, _PSYCOPG_ASYNC):
        await connection.execute(*_with_percent_signs(statement))
    elif _is_one_of(connection, _ASYNCPG):
        places = [f"${number}" for number in range(1, len(statement.parameters) + 1)]
        await connection.execute(statement.sql.format(*places), *statement.parameters)
    elif _is_one_of(connection, (*_SQLALCHEMY, *_CONNECTIONS, *_CURSORS)):
        raise Invalid("connection: it blocks, so call the function whose name doesn't end in _async")
    else:
        raise _unknown(connection)


def _is_one_of(connection: object, class_paths: tuple[str, ...]) -> bool:
    for path in class_paths:
        module, _, name = path.rpartition(".")
        # An instance can exist only if its library has been imported.
        if module in sys.modules and isinstance(connection, getattr(sys.modules[module], name)):
            return True
    return False


def _unknown(connection: object) -> Invalid:
    return Invalid(
        f"connection: {type(connection).__module__}.{type(connection).__qualname__} is no connection, session or "
        "cursor of psycopg, asyncpg, SQLAlchemy or Django. A pool or an engine would send outside your transaction"
    )


def _with_percent_signs(statement: Statement) -> tuple[str, list[str]]:
    return statement.sql.format(*["%s"] * len(statement.parameters)), statement.parameters


def _for_sqlalchemy(statement: Statement) -> tuple[Any, dict[str, str]]:
    named = {f"p{number}": parameter for number, parameter in enumerate(statement.parameters)}
    return sys.modules["sqlalchemy"].text(statement.sql.format(*(f":{name}" for name in named))), named
