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
