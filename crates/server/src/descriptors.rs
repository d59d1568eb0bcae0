//! Shares the process's file descriptors out, so that no number of connections leaves the store without any.

use rustix::process::{Resource, getrlimit};

/// For the store's files and connections, outboxes, name lookups and the runtime.
const KEPT_BACK: usize = 160;
const MAX_CONNECTIONS: usize = 12_000;
const DEFAULT_SINK_CONNECTIONS: usize = 1024;

/// How many of each there may be at a time.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Descriptors {
    pub(crate) connections: usize,
    /// Five in six connections. The others are left to sends, settles and probes.
    pub(crate) waiting_claims: usize,
    pub(crate) sink_connections: usize,
}

impl Descriptors {
    /// By this process's limit on open files. `for_sinks` is `sinks.max_connections`.
    pub(crate) fn of_this_process(for_sinks: Option<usize>, is_clustered: bool) -> Self {
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let shares = Self::within(limit, for_sinks, is_clustered);
        if shares.sink_connections < for_sinks.unwrap_or(DEFAULT_SINK_CONNECTIONS) {
            tracing::warn!(
                "with a limit of {limit} open files, there is room for {} connections, {} waiting claims and {} connections of sinks; \
                 for more, raise it by `ulimit -n` or LimitNOFILE",
                shares.connections,
                shares.waiting_claims,
                shares.sink_connections
            );
        }
        shares
    }

    fn within(limit: usize, for_sinks: Option<usize>, is_clustered: bool) -> Self {
        let available = limit.saturating_sub(KEPT_BACK).max(limit / 4);
        // In a cluster, each request may take a second one, for its call to another node.
        let per_connection = if is_clustered { 2 } else { 1 };
        let left_by_connections = available.saturating_sub(MAX_CONNECTIONS * per_connection);
        let sink_connections = for_sinks
            .unwrap_or(DEFAULT_SINK_CONNECTIONS)
            .min(left_by_connections.max(available / 4))
            .max(1);
        let connections =
            (available.saturating_sub(sink_connections) / per_connection).clamp(2, MAX_CONNECTIONS);
        Self { connections, waiting_claims: connections * 5 / 6, sink_connections }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_leave_what_is_kept_back_and_are_whole_under_a_high_limit() {
        for limit in [256, 1024, 4096, 20_000] {
            let shares = Descriptors::within(limit, Some(100_000), true);
            assert!(
                2 * shares.connections + shares.sink_connections + KEPT_BACK <= limit,
                "{limit}: {shares:?}"
            );
        }
        let whole =
            Descriptors { connections: 12_000, waiting_claims: 10_000, sink_connections: 100_000 };
        assert_eq!(Descriptors::within(1 << 20, Some(100_000), true), whole);
    }
}
