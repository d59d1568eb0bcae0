//! What an operator must be told before and after a store of schema 1 is brought to schema 2.

use crate::database::Connection;

/// The roles that own a table or function which the migration changes, and of which this role is no member.
pub(super) async fn other_owners(
    connection: &Connection,
) -> Result<Vec<String>, tokio_postgres::Error> {
    let select = "SELECT DISTINCT pg_get_userbyid(owner)::text FROM (
            SELECT relowner FROM pg_class WHERE relnamespace = 'doggedly'::regnamespace AND relname IN ('nodes', 'queues', 'messages')
            UNION ALL
            SELECT proowner FROM pg_proc
            WHERE pronamespace = 'doggedly'::regnamespace AND proname IN ('preferred_node', 'fence', 'rows_of', 'write')
        ) changed (owner) WHERE NOT pg_has_role(owner, 'USAGE')";
    Ok(connection.query_typed(select, &[]).await?.iter().map(|row| row.get(0)).collect())
}

/// What the migration could not carry over to the view `doggedly.messages`, each with what to do about it.
pub(super) async fn loose_ends(
    connection: &Connection,
) -> Result<Vec<String>, tokio_postgres::Error> {
    let select = "SELECT DISTINCT format('the view %s now reads doggedly.folded, which lags by seconds; create it again', ev_class::regclass)
        FROM pg_rewrite JOIN pg_depend ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
        WHERE refobjid = 'doggedly.folded'::regclass AND ev_class <> 'doggedly.messages'::regclass
        UNION ALL
        SELECT 'row security applies to neither doggedly.messages nor doggedly.journal, so only their owner may use them; grant what is needed'
        FROM pg_class WHERE oid = 'doggedly.folded'::regclass AND relrowsecurity";
    Ok(connection.query_typed(select, &[]).await?.iter().map(|row| row.get(0)).collect())
}
