//! A statement with its parameters.

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::database::Connection;

pub(super) struct Statement<'a> {
    sql: &'a str,
    parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Statement<'a> {
    pub(super) fn new(sql: &'a str) -> Self {
        Self { sql, parameters: Vec::new() }
    }

    pub(super) fn with(mut self, value: impl ToSql + Send + Sync + 'a, kind: Type) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    pub(super) async fn run(
        &self,
        connection: &Connection,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let parameters: Vec<_> =
            self.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        connection.query_typed(self.sql, &parameters).await
    }
}
