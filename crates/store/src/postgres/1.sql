-- The store's schema, version 1.

CREATE TABLE doggedly.nodes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    address text NOT NULL,
    leaving boolean NOT NULL DEFAULT false,
    expires_at timestamptz NOT NULL
);

-- What nodes show each other, for calls that no user makes.
CREATE TABLE doggedly.cluster (secret text NOT NULL);
INSERT INTO doggedly.cluster VALUES (gen_random_uuid()::text || gen_random_uuid()::text);

-- Terms come from one sequence, so that not even a queue that is made again repeats one.
CREATE SEQUENCE doggedly.terms;

-- A node's lease ends when its row is deleted, which waits for its renewal and for its commits.
CREATE TABLE doggedly.queues (
    name text COLLATE "C" PRIMARY KEY,
    policy json NOT NULL DEFAULT '{}',
    paused boolean NOT NULL DEFAULT false,
    owner bigint REFERENCES doggedly.nodes ON DELETE SET NULL,
    term bigint NOT NULL DEFAULT 0
);

-- The scheduler reads `terms` and `progress`. The columns that repeat parts of them are for people.
CREATE TABLE doggedly.messages (
    queue text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    id text NOT NULL,
    state text NOT NULL DEFAULT 'waiting',
    body bytea NOT NULL,
    form text NOT NULL,
    headers json,
    lane text NOT NULL,
    order_key text,
    dedup_key text,
    tag text,
    created_at timestamptz NOT NULL,
    due_at timestamptz NOT NULL,
    deliveries bigint NOT NULL DEFAULT 0,
    failures bigint NOT NULL DEFAULT 0,
    dead_reason text,
    last_error text,
    history jsonb NOT NULL DEFAULT '[]',
    terms bytea NOT NULL,
    progress bytea,
    PRIMARY KEY (queue, seq)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE doggedly.notes (
    queue text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    note bytea NOT NULL,
    PRIMARY KEY (queue, number)
);

-- The node that should own a queue. Each queue ranks the nodes by a hash, so few move when nodes come or go.
CREATE FUNCTION doggedly.preferred_node(queue text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT id FROM doggedly.nodes WHERE NOT leaving ORDER BY md5(queue || ' ' || id) LIMIT 1
$$;

-- Every commit begins with this. Its lock makes the next term wait for the commit, or the commit fail.
CREATE FUNCTION doggedly.fence(queue text, held bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM doggedly.queues WHERE name = queue AND term = held FOR SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the queue has been loaded again since, or deleted';
    END IF;
END
$$;

-- The rows of runs of consecutive messages, each with its place in the caller's arrays. It is written so that
-- the planner has one way to find them, since the statistics of a table that churns are always wrong.
CREATE FUNCTION doggedly.rows_of(of_queue text, firsts bigint[], lasts bigint[], places integer[])
RETURNS TABLE (address tid, i integer) LANGUAGE sql STABLE AS $$
    SELECT found.* FROM unnest(firsts, lasts, places) AS run (first, last, place), LATERAL (
        SELECT ctid, place + (seq - first)::integer FROM doggedly.messages
        WHERE queue = of_queue AND seq BETWEEN first AND last OFFSET 0
    ) found
$$;

-- One commit's changes, as arrays with an element for each message or note. It is a function because the
-- database keeps a function's plans, which prepared statements would lose behind a pooler.
CREATE FUNCTION doggedly.write(
    of_queue text, held bigint,
    deleted_firsts bigint[], deleted_lasts bigint[], deleted_places integer[],
    seqs bigint[], ids text[], bodies bytea[], forms text[], all_headers text[], lanes text[], order_keys text[],
    dedup_keys text[], tags text[], created float8[], first_due float8[], all_terms bytea[],
    updated_firsts bigint[], updated_lasts bigint[], updated_places integer[],
    progresses bytea[], states text[], due float8[], all_deliveries bigint[], all_failures bigint[], dead_reasons text[],
    attempts text[], errors text[],
    new_numbers bigint[], new_notes bytea[], old_numbers bigint[]
) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM doggedly.fence(of_queue, held);
    -- A message may be deleted and then inserted again, and a note inserted and then deleted.
    IF cardinality(deleted_firsts) > 0 THEN
        DELETE FROM doggedly.messages
        WHERE ctid = ANY(ARRAY(SELECT address FROM doggedly.rows_of(of_queue, deleted_firsts, deleted_lasts, deleted_places)));
    END IF;
    IF cardinality(seqs) > 0 THEN
        INSERT INTO doggedly.messages (queue, seq, id, body, form, headers, lane, order_key, dedup_key, tag, created_at, due_at, terms)
        SELECT of_queue, unnest(seqs), unnest(ids), unnest(bodies), unnest(forms), unnest(all_headers)::json, unnest(lanes),
            unnest(order_keys), unnest(dedup_keys), unnest(tags), to_timestamp(unnest(created)), to_timestamp(unnest(first_due)),
            unnest(all_terms);
    END IF;
    IF cardinality(updated_firsts) > 0 THEN
        UPDATE doggedly.messages SET
            progress = progresses[i], state = states[i], due_at = to_timestamp(due[i]), deliveries = all_deliveries[i],
            failures = all_failures[i], dead_reason = dead_reasons[i], last_error = coalesce(errors[i], last_error),
            history = coalesce(jsonb_path_query_array(history || attempts[i]::jsonb, '$[last - 9 to last]'), history)
        FROM doggedly.rows_of(of_queue, updated_firsts, updated_lasts, updated_places) WHERE ctid = address;
    END IF;
    IF cardinality(new_numbers) > 0 THEN
        INSERT INTO doggedly.notes SELECT of_queue, unnest(new_numbers), unnest(new_notes);
    END IF;
    IF cardinality(old_numbers) > 0 THEN
        DELETE FROM doggedly.notes WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM doggedly.notes WHERE queue = of_queue AND number = dropped) FROM unnest(old_numbers) dropped
        ));
    END IF;
END
$$;
