//! Asking the database for a statement's plan.

use doggedly_store::database::Connection;

/// Has the database plan a statement without running it, which checks its names, its types and this role's grants.
/// Returns the plan as text.
pub(super) async fn plan(
    connection: &Connection,
    statement: &str,
) -> Result<String, tokio_postgres::Error> {
    explain(connection, "COSTS off", statement).await
}

/// As [`plan`], but each step of the plan also names the columns that it gives.
pub(super) async fn verbose_plan(
    connection: &Connection,
    statement: &str,
) -> Result<String, tokio_postgres::Error> {
    explain(connection, "VERBOSE, COSTS off", statement).await
}

async fn explain(
    connection: &Connection,
    options: &str,
    statement: &str,
) -> Result<String, tokio_postgres::Error> {
    let rows = connection.query_typed(&format!("EXPLAIN ({options}) {statement}"), &[]).await?;
    let lines: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
    Ok(lines.join("\n"))
}
