-- The store's schema, version 2.
--
-- No node of version 1 holds a lease when this runs. One that was frozen and wakes afterwards can write nothing: it
-- can't join without a `protocol`, its terms are over, and its `preferred_node` is gone.

DELETE FROM doggedly.nodes;
UPDATE doggedly.queues SET term = nextval('doggedly.terms');
ALTER FUNCTION doggedly.preferred_node RENAME TO preferred_owner;

ALTER TABLE doggedly.nodes
    -- The version of the calls that it makes and takes.
    ADD COLUMN protocol integer NOT NULL,
    -- Shown with each call that it makes. A node of a copy of this database has one that is not in this table.
    ADD COLUMN pass text NOT NULL DEFAULT gen_random_uuid(),
    -- A hash of each setting on which nodes should agree, by its path; and one of all of them.
    ADD COLUMN settings json,
    ADD COLUMN settings_hash text;

-- No message of the queue has ever had this `seq`, or a higher one. It is raised in large steps, ahead of use.
ALTER TABLE doggedly.queues ADD COLUMN next_seq bigint NOT NULL DEFAULT 0;


-- As before, with an error code of its own.
CREATE OR REPLACE FUNCTION doggedly.fence(queue text, held bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM doggedly.queues WHERE name = queue AND term = held FOR SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the queue has been loaded again since, or deleted' USING ERRCODE = 'DG001';
    END IF;
END
$$;

-- The table of messages stays as it is, under another name. Users' own views of it are noted first, and are pointed at the
-- view of its old name in the end.
DO $$ BEGIN
    PERFORM set_config('doggedly.views', coalesce(json_object_agg(ev_class::regclass, pg_get_viewdef(ev_class)), '{}')::text, true)
    FROM pg_rewrite JOIN pg_class ON pg_class.oid = ev_class
    WHERE relkind = 'v' AND pg_rewrite.oid IN (
        SELECT objid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND refobjid = 'doggedly.messages'::regclass
    );
END $$;
DROP FUNCTION doggedly.write;
ALTER TABLE doggedly.messages RENAME TO folded;
ALTER TABLE doggedly.folded
    -- Text and not json, so that each comes back as it was typed. The API calls a checkpoint `progress`.
    ADD COLUMN result text, ADD COLUMN checkpoint text, ADD COLUMN first_failure text,
    SET (fillfactor = 80);

-- The rows of runs of consecutive messages, each with its place in the caller's arrays. It is written so that
-- the planner has one way to find them, since the statistics of a table that churns are always wrong.
CREATE OR REPLACE FUNCTION doggedly.rows_of(of_queue text, firsts bigint[], lasts bigint[], places integer[])
RETURNS TABLE (address tid, i integer) LANGUAGE sql STABLE AS $$
    SELECT found.* FROM unnest(firsts, lasts, places) AS run (first, last, place), LATERAL (
        SELECT ctid, place + (seq - first)::integer FROM doggedly.folded
        WHERE queue = of_queue AND seq BETWEEN first AND last OFFSET 0
    ) found
$$;

-- One row for each commit that has yet to be folded. A queue's rows are all of one term, since a new owner folds first.
CREATE TABLE doggedly.journal (
    queue text COLLATE "C" NOT NULL,
    term bigint NOT NULL,
    number bigint NOT NULL,
    -- JSON for the views below. It is text, so that a commit doesn't pay for parsing it.
    summary text NOT NULL,
    -- What the server reads.
    changes bytea NOT NULL,
    PRIMARY KEY (queue, term, number)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0);
ALTER TABLE doggedly.journal ALTER summary SET STORAGE EXTERNAL, ALTER changes SET STORAGE EXTERNAL;
-- A large summary repeats itself, and lz4 takes a third off all that a batch writes. That counts most beside an old snapshot, when no
-- space is used again. PostgreSQL 13 has only pglz, which is too slow for this. `changes` stays as it is, since the view reads slices of it.
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)) THEN
        EXECUTE 'ALTER TABLE doggedly.journal ALTER summary SET STORAGE EXTENDED, ALTER summary SET COMPRESSION lz4';
    END IF;
END $$;

-- Adds one entry for each of several queues, and gives the names of those for which it has. It passes over a queue whose term
-- is over or whose row is locked, so that none holds up the others. It is a function because the database keeps a
-- function's plans, which prepared statements would lose behind a pooler. A call of it is a whole transaction, so it sets
-- what that needs.
CREATE FUNCTION doggedly.append(names text[], terms bigint[], numbers bigint[], summaries text[], all_changes bytea[], patience text)
RETURNS SETOF text LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    unused text := set_config('lock_timeout', patience, true);
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        unused := set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN QUERY INSERT INTO doggedly.journal
    SELECT entry.* FROM unnest(names, terms, numbers, summaries, all_changes) AS entry (queue, held, number, summary, changes),
        LATERAL (SELECT FROM doggedly.queues WHERE name = entry.queue AND term = held FOR SHARE SKIP LOCKED) fence
    RETURNING queue COLLATE "default";
END
$$;

-- What the journal says of each message that it names. A message may be deleted and then inserted again.
CREATE VIEW doggedly.unfolded AS
WITH change AS (
    SELECT queue, term, number, change.*, ARRAY[number, place] AS position,
        max(ARRAY[number, place]) FILTER (WHERE deleted) OVER (PARTITION BY queue, seq) AS last_deletion
    FROM doggedly.journal, ROWS FROM (
        jsonb_to_recordset(summary::jsonb) AS (seq bigint, deleted boolean, new jsonb, progress jsonb, attempt jsonb, error text, result text)
    ) WITH ORDINALITY AS change (seq, deleted, new, progress, attempt, error, result, place)
)
SELECT queue, seq, min(term) AS term,
    bool_or(last_deletion IS NOT NULL) AS was_deleted,
    min(number) FILTER (WHERE new IS NOT NULL) AS inserted_by,
    jsonb_agg(new) FILTER (WHERE new IS NOT NULL) -> 0 AS new,
    jsonb_agg(progress ORDER BY position) FILTER (WHERE progress IS NOT NULL) -> -1 AS progress,
    jsonb_agg(attempt ORDER BY position) FILTER (WHERE attempt IS NOT NULL) AS attempts,
    jsonb_agg(error ORDER BY position) FILTER (WHERE error IS NOT NULL) ->> -1 AS error,
    jsonb_agg(result ORDER BY position) FILTER (WHERE result IS NOT NULL) ->> -1 AS result
FROM change WHERE last_deletion IS NULL OR position >= last_deletion
GROUP BY queue, seq;

-- Every message as of the last commit. This is for people, and the server never reads it.
CREATE VIEW doggedly.messages AS
WITH unfolded AS (SELECT * FROM doggedly.unfolded),
before AS (
    SELECT queue, seq, id, state, body, form, headers, lane, order_key, dedup_key, tag, created_at, due_at,
        deliveries, failures, dead_reason, last_error, history, result, false AS is_new
    FROM doggedly.folded
    UNION ALL
    SELECT queue, seq, new ->> 'id', 'waiting',
        (SELECT substring(changes FROM (new ->> 'at')::integer + 1 FOR (new ->> 'length')::integer) FROM doggedly.journal
         WHERE (queue, term, number) = (unfolded.queue, unfolded.term, inserted_by)),
        coalesce(new ->> 'form', 'text'), (new ->> 'headers')::json, coalesce(new ->> 'lane', ''),
        new ->> 'order_key', new ->> 'dedup_key', new ->> 'tag',
        to_timestamp((new ->> 'created')::float8 / 1000), to_timestamp(coalesce(new ->> 'due', new ->> 'created')::float8 / 1000),
        0, 0, NULL, NULL, '[]', NULL, true
    FROM unfolded WHERE new IS NOT NULL
)
SELECT queue, seq, id, coalesce(progress ->> 'state', state) AS state, body, form, headers, lane, order_key, dedup_key, tag, created_at,
    coalesce(to_timestamp((progress ->> 'due')::float8 / 1000), due_at) AS due_at,
    coalesce((progress ->> 'deliveries')::bigint, deliveries) AS deliveries,
    CASE WHEN progress IS NULL THEN failures ELSE coalesce((progress ->> 'failures')::bigint, 0) END AS failures,
    CASE WHEN progress IS NULL THEN dead_reason ELSE progress ->> 'dead_reason' END AS dead_reason,
    coalesce(error, last_error) AS last_error,
    coalesce(jsonb_path_query_array(history || attempts, '$[last - 9 to last]'), history) AS history,
    nullif(coalesce(unfolded.result, before.result), '') AS result
FROM before LEFT JOIN unfolded USING (queue, seq)
WHERE was_deleted IS NOT TRUE OR is_new;

-- Whoever could read the table can read the view, and a role that could write it can write the journal.
DO $$
DECLARE
    granted record;
    own_view record;
    table_owner oid := (SELECT relowner FROM pg_class WHERE oid = 'doggedly.folded'::regclass);
    has_row_security boolean := (SELECT relrowsecurity FROM pg_class WHERE oid = 'doggedly.folded'::regclass);
BEGIN
    FOR granted IN
        SELECT coalesce(quote_ident(rolname), 'PUBLIC') AS role, privilege_type, on_columns FROM (
            -- The owner's rights are not written out until something has been granted.
            SELECT (aclexplode(coalesce(relacl, acldefault('r', relowner)))).*, '' AS on_columns FROM pg_class
            WHERE oid = 'doggedly.folded'::regclass
            UNION ALL
            SELECT (aclexplode(attacl)).*, format('(%I)', attname) FROM pg_attribute
            WHERE attrelid = 'doggedly.folded'::regclass AND attname NOT IN ('terms', 'progress')
        ) rights LEFT JOIN pg_roles ON pg_roles.oid = grantee
        -- Row security would not apply to the view or the journal.
        WHERE NOT has_row_security OR grantee = table_owner
    LOOP
        IF granted.privilege_type = 'SELECT' THEN
            EXECUTE format('GRANT SELECT %s ON doggedly.messages TO %s', granted.on_columns, granted.role);
        END IF;
        IF granted.on_columns = '' AND granted.privilege_type IN ('SELECT', 'INSERT', 'DELETE') THEN
            EXECUTE format('GRANT %s ON doggedly.journal TO %s', granted.privilege_type, granted.role);
        END IF;
    END LOOP;
    FOR own_view IN SELECT * FROM json_each_text(current_setting('doggedly.views')::json) LOOP
        BEGIN
            EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', own_view.key,
                (SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = own_view.key::regclass),
                own_view.value);
        EXCEPTION WHEN OTHERS THEN
            NULL; -- It goes on reading `folded`, and the server's log names it.
        END;
    END LOOP;
END
$$;
