"""Each library has a real transaction that commits, and one that is rolled back."""

import asyncio
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import asyncpg
import psycopg
import psycopg2
import pytest
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm
from conftest import jobs_of

import doggedly
from doggedly import Message, outbox

#: With all that one driver or another reads as a parameter or a quote.
BODIES = [{"n": 2**80, "nul": "\0"}, "100% :name $1 {0} ' \\ é", b"\xff\0", None]


class Undo(Exception):
    pass


def work(connection, ending):
    outbox.send(connection, "q", "cancelled", tag="%s")
    outbox.cancel(connection, "q", "%s")
    outbox.send_many(connection, "q", [Message(body) for body in BODIES])
    if ending == "undo":
        raise Undo


async def work_async(connection, ending):
    await outbox.send_async(connection, "q", "cancelled", tag="%s")
    await outbox.cancel_async(connection, "q", "%s")
    await outbox.send_many_async(connection, "q", [Message(body) for body in BODIES])
    if ending == "undo":
        raise Undo


def with_psycopg(url, ending):
    with psycopg.connect(url, autocommit=True) as connection, connection.transaction():
        work(connection, ending)


def with_a_cursor_of_psycopg2(url, ending):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        work(cursor, ending)


def engine(url, driver, create=sqlalchemy.create_engine):
    return create(url.replace("postgresql:", f"postgresql+{driver}:"), poolclass=sqlalchemy.NullPool)


def with_a_session_of_sqlalchemy(url, ending):
    with sqlalchemy.orm.Session(engine(url, "psycopg")) as session, session.begin():
        work(session, ending)


def with_a_connection_of_sqlalchemy(url, ending):
    with engine(url, "psycopg2").begin() as connection:
        work(connection, ending)


async def with_async_psycopg(url, ending):
    async with await psycopg.AsyncConnection.connect(url) as connection, connection.transaction():
        await work_async(connection, ending)


async def with_a_pool_of_asyncpg(url, ending):
    async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as connection, connection.transaction():
        await work_async(connection, ending)


async def with_an_async_session_of_sqlalchemy(url, ending):
    asynchronous = sqlalchemy.ext.asyncio
    session = asynchronous.AsyncSession(engine(url, "asyncpg", asynchronous.create_async_engine))
    async with session, session.begin():
        await work_async(session, ending)


@pytest.mark.parametrize("transaction", [value for name, value in globals().items() if name.startswith("with_")])
def test_messages_go_if_and_only_if_the_transaction_commits(database, sweeping, transaction):
    for ending in ("undo", "commit"):
        with suppress(Undo):
            if coroutine := transaction(database, ending):
                asyncio.run(coroutine)
    sweeping()
    assert [job.body for job in jobs_of("q")] == BODIES


def test_every_option_means_what_it_does_over_http(database, sweeping):
    later = datetime(2100, 1, 1, tzinfo=timezone.utc)
    options = {"type": "t", "lane": "l", "order_key": "o", "dedup_key": "d", "tag": "g", "on_duplicate": "replace"}
    options |= {"priority": -3, "headers": {"a": "b"}, "max_failures": 2, "weight": 2, "size": 2**40}
    options |= {"run_at": later, "expires_at": later + timedelta(days=1)}
    client = doggedly.Client()
    client.send("direct", "x", **options)
    with psycopg.connect(database) as connection:
        outbox.send(connection, "swept", "x", **options)
        outbox.send(connection, "delayed", "x", delay="1d", max_failures="unlimited")
    sweeping()

    direct, swept, delayed = (
        client.request("GET", f"/v1/queues/{queue}/messages")["messages"][0] for queue in ("direct", "swept", "delayed")
    )
    assert direct | {"id": "", "created_at": ""} == swept | {"id": "", "created_at": ""}
    assert delayed["state"] == "scheduled"
    assert delayed["due_at"][:10] != delayed["created_at"][:10]


def test_a_mistake_raises_before_any_statement_and_the_transaction_goes_on(database, sweeping):
    worker = doggedly.Worker()
    double = worker.task("q")(lambda number: print(number * 2))
    with psycopg.connect(database) as connection:
        for queue, message in [("a b", Message(1)), ("q", Message("\0")), ("q", Message(1, priority=11))]:
            with pytest.raises(doggedly.Invalid):
                outbox.send_many(connection, queue, [Message("with it"), message])
        outbox.send_many(connection, "q", [])
        double.options(connection=connection).send(21)
    sweeping()
    assert [job.body["args"] for job in jobs_of("q")] == [[21]]


def test_a_connection_that_would_lose_the_message_or_its_transaction_is_refused(database):
    async def main():
        async with await psycopg.AsyncConnection.connect(database) as connection:
            with pytest.raises(doggedly.Invalid, match="it is asynchronous"):
                outbox.send(connection, "q", 1)
        async with asyncpg.create_pool(database, min_size=0) as pool:
            with pytest.raises(doggedly.Invalid, match="outside your transaction"):
                await outbox.send_async(pool, "q", 1)

    asyncio.run(main())
    for wrong in (engine(database, "psycopg"), None):
        with pytest.raises(doggedly.Invalid, match="outside your transaction"):
            outbox.send(wrong, "q", 1)


def test_an_outbox_of_the_first_release_takes_what_it_has_columns_for(database):
    first_release = Path(__file__).parents[3] / "crates/doggedly/tests/fixtures/outbox-1.sql"
    with psycopg.connect(database) as connection:
        connection.execute(first_release.read_text())
        outbox.send(connection, "q", {"paid": 7}, order_key="k", delay=5)
        assert connection.execute("SELECT body, order_key FROM doggedly.outbox").fetchall() == [('{"paid":7}', "k")]
