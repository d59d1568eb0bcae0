//! The queues that a pattern such as `hook-*` stands for.

use anyhow::Result;
use doggedly_client::{ApiError, Client, Code, Error};
use wildmatch::WildMatch;

use super::overview::all;

pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains('*')
}

/// The names that match, of the queues that the token may read.
pub(crate) async fn matching(client: &Client, pattern: &str) -> Result<Vec<String>> {
    let pattern = WildMatch::new(pattern);
    let names = all(client).await?.into_iter().map(|queue| queue.name);
    Ok(names.filter(|name| pattern.matches(name)).collect())
}

/// A pattern that matches nothing is most likely mistyped, and is refused as an unknown queue is.
pub(crate) async fn at_least_one(client: &Client, pattern: &str) -> Result<Vec<String>> {
    let names = matching(client, pattern).await?;
    if names.is_empty() {
        let refusal = ApiError::new(Code::NotFound, format!("no queue matches {pattern:?}"));
        return Err(Error::from(refusal).into());
    }
    Ok(names)
}
