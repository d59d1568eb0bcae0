//! The keys of the advisory locks, as the arguments of PostgreSQL's functions for them. Each lasts for its transaction.

/// Held while the outbox's schema is installed or upgraded.
pub(super) const INSTALL_LOCK: &str = "hashtext('doggedly'), 0";
/// Each pass holds this shared, so that no other store can take over during it.
pub(super) const PASS_LOCK: &str = "hashtext('doggedly'), 1";
/// Held while a store takes or renews its claim on the database.
pub(super) const CLAIM_LOCK: &str = "hashtext('doggedly'), 2";
/// Held by a pass over the table that `$1` names, and by a replay into it.
pub(super) const TABLE_LOCK: &str = "hashtext('doggedly'), hashtext($1)";
