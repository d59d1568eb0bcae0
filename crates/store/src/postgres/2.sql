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

-- Text and not json, so that each comes back as it was typed. The API calls a checkpoint `progress`.
ALTER TABLE doggedly.messages ADD COLUMN result text, ADD COLUMN checkpoint text, ADD COLUMN first_failure text;

-- As before, with an error code of its own.
CREATE OR REPLACE FUNCTION doggedly.fence(queue text, held bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM doggedly.queues WHERE name = queue AND term = held FOR SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the queue has been loaded again since, or deleted' USING ERRCODE = 'DG001';
    END IF;
END
$$;
