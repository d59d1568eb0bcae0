//! Tables as projects really have them, each with four writers at work, through kills of the server and crashes
//! of the database.
//!
//! `OUTBOX_ROWS`, `OUTBOX_KILLS` and `OUTBOX_CRASHES` set the size, and `OUTBOX_SEED` repeats the choices.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::*;

const WRITERS: u64 = 4;
const KEYS_PER_WRITER: u64 = 25;

struct Shape {
    table: &'static str,
    settings: &'static str,
    /// Inserts a row. `KEY` stands for its order key and `BODY` for its body, which is JSON.
    insert: &'static str,
    /// The rows that have yet to be sent.
    pending: &'static str,
    /// The table that the copying trigger is made for.
    copied: Option<&'static str>,
}

/// Writes transactions of several rows for as long as it is allowed rows. Each is also noted in `written`, in the
/// same transaction, since a crash can leave a writer in doubt. A body is its key and a number that counts up.
async fn write(url: String, insert: &str, writer: u64, seed: u64, allowed: Arc<Semaphore>) {
    let mut random = fastrand::Rng::with_seed(seed + writer);
    let mut database = connect(&url).await;
    let mut number = 0;
    while let Ok(permit) = allowed.acquire().await {
        permit.forget();
        let count = 1 + allowed.forget_permits(random.usize(..20));
        let rolls_back = random.u8(..20) == 0;
        let mut statements = String::from("BEGIN;");
        let mut bodies = Vec::new();
        for _ in 0..count {
            number += 1;
            let key = writer * KEYS_PER_WRITER + random.u64(..KEYS_PER_WRITER);
            let body = format!("'[{key}, {number}]'");
            statements += &insert.replace("KEY", &format!("'{key}'")).replace("BODY", &body);
            bodies.push(format!("({body})"));
        }
        statements += &format!("INSERT INTO written VALUES {};", bodies.join(", "));
        // The commit is a request of its own, so that other writers' later rows can commit first.
        let written = async {
            database.batch_execute(&statements).await?;
            database.batch_execute(if rolls_back { "ROLLBACK" } else { "COMMIT" }).await
        };
        let result = written.await;
        if result.is_err() || rolls_back {
            allowed.add_permits(count);
        }
        if let Err(error) = result {
            assert!(error.code().is_none_or(|code| code.code().starts_with("57")), "{error:?}");
            database = connect(&url).await;
        }
    }
}

async fn stored(server: &Server) -> u64 {
    let counts = server.get("q").await["counts"].take();
    counts["ready"].as_u64().unwrap() + counts["blocked"].as_u64().unwrap()
}

async fn survives(shape: Shape) {
    let seed = number_from("OUTBOX_SEED", fastrand::u64(..1 << 32));
    let total = number_from("OUTBOX_ROWS", 3000);
    let mut faults = vec!["kill"; number_from("OUTBOX_KILLS", 4) as usize];
    faults.extend(vec!["crash"; number_from("OUTBOX_CRASHES", 1) as usize]);
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut faults);

    let (mut postgres, database) =
        database_with(&format!("CREATE TABLE written (body text); {}", shape.table)).await;
    let mut server = Server::new(&outbox(
        &postgres.url(),
        &format!("batch = 200\n{}\n[queues.q]", shape.settings),
    ));
    if let Some(table) = shape.copied {
        let columns = [
            "--column",
            "queue='q'",
            "--column",
            "body=payload",
            "--column",
            "order_key=aggregateid",
        ];
        sql(
            &database,
            &server.cli(&[&["outbox", "sql", "--from", table], &columns[..]].concat()).await.ok(),
        )
        .await;
    }
    let advice = check(&server).await.ok();
    if advice.contains("no index finds") {
        sql(&database, advised_statement(&advice)).await;
    }
    assert!(check(&server).await.ok().starts_with("ok"));
    server.start().await;

    let allowed = Arc::new(Semaphore::new(0));
    let writers = (0..WRITERS).map(|writer| {
        tokio::spawn(write(postgres.url(), shape.insert, writer, seed, allowed.clone()))
    });
    let writers: Vec<_> = writers.collect();
    let share = total.div_ceil(faults.len() as u64);
    for (round, fault) in (0..).zip(faults) {
        allowed.add_permits(share as usize);
        // The fault comes at once after a store, when the pass is likeliest to be between its two commits.
        let goal = round * share + random.u64(1..share / 2);
        let reached = async { while stored(&server).await < goal {} };
        tokio::time::timeout(PATIENCE, reached).await.unwrap();
        if fault == "kill" {
            server.start().await;
        } else {
            postgres.restart(&[]).await;
        }
    }
    let database = connect(&postgres.url()).await;
    rows(&database, &format!("(SELECT FROM written LIMIT {total}) AS first"), total as i64).await;
    allowed.close();
    futures_util::future::try_join_all(writers).await.unwrap();
    rows(&database, shape.pending, 0).await;
    rows(&database, "doggedly.outbox_dead", 0).await;

    let written = database.query("SELECT body FROM written", &[]).await.unwrap();
    let mut expected = by_key(written.iter().map(|row| row.get(0)));
    expected.values_mut().for_each(|numbers| numbers.sort_unstable());
    let arrived = server.drain("q").await;
    println!("{} rows were written, and {} messages arrived", written.len(), arrived.len());
    for (key, numbers) in by_key(arrived.iter().map(String::as_str)) {
        assert_eq!(Some(numbers), expected.remove(&key), "key {key}");
    }
    assert!(expected.is_empty(), "{expected:?}");
}

fn by_key<'a>(bodies: impl Iterator<Item = &'a str>) -> BTreeMap<u64, Vec<u64>> {
    let mut numbers: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for body in bodies {
        let (key, number) = serde_json::from_str(body).unwrap();
        numbers.entry(key).or_default().push(number);
    }
    numbers
}

#[tokio::test]
async fn the_standard_table() {
    survives(Shape {
        table: "",
        settings: "",
        insert: "INSERT INTO doggedly.outbox (queue, order_key, body) VALUES ('q', KEY, BODY);",
        pending: "doggedly.outbox",
        copied: None,
    })
    .await;
}

#[tokio::test]
async fn rows_that_are_deleted_in_their_own_transaction_as_with_debezium() {
    survives(Shape {
        table: "CREATE TABLE outboxevent (id uuid PRIMARY KEY, aggregatetype varchar(255), aggregateid varchar(255), payload jsonb)",
        settings: "",
        insert: "INSERT INTO outboxevent VALUES (gen_random_uuid(), 'order', KEY, BODY); DELETE FROM outboxevent;",
        pending: "doggedly.outbox",
        copied: Some("outboxevent"),
    })
    .await;
}

#[tokio::test]
async fn a_sequence_number_and_headers_as_text_as_with_masstransit() {
    survives(Shape {
        table: r#"CREATE TABLE "Outgoing" ("SequenceNumber" bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
            "SentTime" timestamptz NOT NULL, "EnqueueTime" timestamptz, "Headers" text, "Body" text NOT NULL,
            "DestinationAddress" varchar(256), "Conversation" text)"#,
        settings: r#"table = '"Outgoing"'
            [outboxes.columns]
            id = '"SequenceNumber"'
            queue = '''split_part("DestinationAddress", ':', 2)'''
            body = '"Body"'
            headers = '"Headers"'
            order_key = '"Conversation"'
            run_at = '"EnqueueTime"'
            created_at = '"SentTime"'"#,
        insert: r#"INSERT INTO "Outgoing" VALUES (DEFAULT, now(), NULL, '{"x-host": "a"}', BODY, 'queue:q', KEY);"#,
        pending: r#""Outgoing""#,
        copied: None,
    })
    .await;
}

#[tokio::test]
async fn ids_that_the_application_makes_from_the_time_and_a_status_as_with_cap() {
    survives(Shape {
        table: r#"CREATE SCHEMA bus; CREATE SEQUENCE bus.noise;
            CREATE TABLE bus.published ("Id" bigint PRIMARY KEY, "Name" varchar(200), "Partition" text, "Content" text,
                "ExpiresAt" timestamp, "StatusName" varchar(50) NOT NULL);
            CREATE INDEX ON bus.published ("Id") WHERE "StatusName" = 'Scheduled'"#,
        settings: r#"table = 'bus.published'
            where = """"StatusName" = 'Scheduled'"""
            set = """"StatusName" = 'Succeeded', "ExpiresAt" = now() + interval '1 day'"""
            columns = { id = '"Id"', queue = '"Name"', body = '"Content"', order_key = '"Partition"' }"#,
        insert: "INSERT INTO bus.published VALUES (
            ((extract(epoch FROM clock_timestamp()) * 1000000)::bigint << 10) + nextval('bus.noise') % 1024,
            'q', KEY, BODY, NULL, 'Scheduled');",
        pending: r#"bus.published WHERE "StatusName" = 'Scheduled'"#,
        copied: None,
    })
    .await;
}

#[tokio::test]
async fn a_table_that_keeps_its_rows_with_a_completion_date_as_with_spring_modulith() {
    survives(Shape {
        table: "CREATE TABLE publications (id uuid PRIMARY KEY, listener_id text, serialized_event text,
                publication_date timestamptz NOT NULL, completion_date timestamptz);
            CREATE INDEX ON publications USING hash (serialized_event);
            CREATE INDEX ON publications (completion_date)",
        settings: r#"table = 'publications'
            order_by = 'publication_date'
            where = 'completion_date IS NULL'
            set = 'completion_date = now()'
            columns = { queue = "'q'", body = 'serialized_event', order_key = 'listener_id' }"#,
        insert: "INSERT INTO publications VALUES (gen_random_uuid(), KEY, BODY, clock_timestamp());",
        pending: "publications WHERE completion_date IS NULL",
        copied: None,
    })
    .await;
}

#[tokio::test]
async fn a_uuid_key_and_times_without_a_zone_as_with_rails() {
    survives(Shape {
        table: "CREATE TABLE outboxes (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_identifier varchar,
                payload json, created_at timestamp(6) NOT NULL);
            CREATE INDEX ON outboxes (created_at)",
        settings: r#"table = 'outboxes'
            order_by = 'created_at'
            [outboxes.columns]
            queue = "'q'"
            body = 'payload'
            order_key = 'aggregate_identifier'
            created_at = "created_at AT TIME ZONE 'UTC'""#,
        insert: "INSERT INTO outboxes VALUES (DEFAULT, KEY, BODY, clock_timestamp() AT TIME ZONE 'UTC');",
        pending: "outboxes",
        copied: None,
    })
    .await;
}

#[tokio::test]
async fn a_text_key_an_enum_and_times_that_tie_as_with_prisma() {
    survives(Shape {
        table: r#"CREATE TYPE "Status" AS ENUM ('PENDING', 'SENT');
            CREATE TABLE "Event" ("id" text PRIMARY KEY, "key" text, "payload" jsonb,
                "status" "Status" NOT NULL DEFAULT 'PENDING', "createdAt" timestamp(3) NOT NULL, "position" serial);
            CREATE INDEX ON "Event" ("status", "createdAt")"#,
        settings: r#"table = '"Event"'
            order_by = ['"createdAt"', 'position']
            where = "status = 'PENDING'"
            set = "status = 'SENT'"
            columns = { queue = "'q'", body = 'payload', order_key = 'key' }"#,
        insert: r#"INSERT INTO "Event" VALUES (md5(random()::text), KEY, BODY, DEFAULT, now());"#,
        pending: r#""Event" WHERE status = 'PENDING'"#,
        copied: None,
    })
    .await;
}
