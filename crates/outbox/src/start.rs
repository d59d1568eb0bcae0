//! What is found out about outboxes before a server starts, and by `doggedly check`.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result, within};
use crate::postgres::{self, CLAIM_LASTS, Identity, Session, Store};
use crate::{Outbox, Sweeper};

/// Checks outboxes against their databases, and changes nothing there. Returns what should be mended, though
/// rows are sent without that.
pub async fn check(outboxes: &[Outbox], max_body: usize) -> Result<Vec<String>> {
    let check_one = async |outbox: &Outbox| {
        let (identity, findings) = postgres::check(outbox, max_body).await?;
        if let Some(finding) = findings.iter().find(|finding| finding.stops_rows) {
            return Err(Error::Wrong(finding.text.clone()));
        }
        Ok((identity, findings))
    };
    let checked = try_join_all(outboxes.iter().map(async |outbox| {
        within(outbox.timeout, check_one(outbox))
            .await
            .map_err(|error| error.about(&outbox.title()))
    }));

    let mut advice = Vec::new();
    let mut identities = Vec::new();
    for (outbox, (identity, findings)) in outboxes.iter().zip(checked.await?) {
        advice.extend(findings.iter().map(|found| format!("{}: {}", outbox.title(), found.text)));
        identities.extend(identity.map(|identity| (outbox, identity)));
    }
    advice.extend(compare(&identities)?);
    Ok(advice)
}

/// Installs, checks and claims outboxes, and fails if something must be mended first. A database that is away
/// is left for its sweeper to wait for.
pub async fn prepare(
    outboxes: Vec<Outbox>,
    store: &Store,
    max_body: usize,
) -> Result<Vec<Sweeper>> {
    let sessions = try_join_all(outboxes.iter().map(async |outbox| {
        match open_at_start(outbox, store, max_body).await {
            Ok(session) => Ok(Some(session)),
            Err(Error::Away(_)) => Ok(None),
            Err(error) => Err(error.about(&outbox.title())),
        }
    }));
    let sessions = sessions.await?;

    let mut identities = Vec::new();
    for (outbox, session) in outboxes.iter().zip(&sessions) {
        identities.extend(session.as_ref().map(|session| (outbox, session.identity.clone())));
    }
    for advice in compare(&identities)? {
        tracing::warn!("{advice}");
    }
    // An outbox's own name is none of its siblings: it must take that position over if its identity changes.
    let all: Vec<String> =
        identities.iter().map(|(_, identity)| identity.position_name()).collect();
    let mut sweepers = Vec::new();
    for (outbox, session) in outboxes.into_iter().zip(sessions) {
        let own = session.as_ref().map(|session| session.identity.position_name());
        let siblings = all.iter().filter(|name| Some(*name) != own.as_ref()).cloned().collect();
        sweepers.push(Sweeper::new(outbox, store.clone(), max_body, siblings, session));
    }
    Ok(sweepers)
}

/// Another store's claim may be what a server that died has left. It is waited out, unless it is renewed.
async fn open_at_start(outbox: &Outbox, store: &Store, max_body: usize) -> Result<Session> {
    let deadline = Instant::now() + CLAIM_LASTS + Duration::from_secs(2);
    let mut first_renewal = None;
    loop {
        let result = within(outbox.timeout, Session::open(outbox, store, max_body, true)).await;
        let Err(Error::FeedsAnotherStore { renewal, .. }) = &result else { return result };
        if first_renewal.get_or_insert(renewal.clone()) != renewal || Instant::now() > deadline {
            return result;
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Finds outboxes that would share their positions. That is safe only if they are one table.
fn compare(identities: &[(&Outbox, Identity)]) -> Result<Vec<String>> {
    let mut advice = Vec::new();
    for (place, (outbox, identity)) in identities.iter().enumerate() {
        for (earlier, earlier_identity) in &identities[..place] {
            if identity.position_name() != earlier_identity.position_name() {
                continue;
            }
            let both = format!("{} and {}", earlier.title(), outbox.title());
            if identity.origin.run != earlier_identity.origin.run {
                return Err(Error::Wrong(format!(
                    "{both} are copies of one database, and can't be told apart; in one of them, run \
                     `doggedly outbox install` and then \
                     UPDATE doggedly.outbox_owner SET database_id = gen_random_uuid()"
                )));
            }
            advice.push(format!("{both} are one table, so a row goes by whichever finds it first"));
        }
    }
    Ok(advice)
}
