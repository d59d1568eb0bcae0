//! A node that starts waits for its database.

use std::time::Duration;

use crate::Error;

pub(super) const TRY_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// Repeats an attempt for as long as the database is away, and logs each new cause.
pub(super) async fn patiently<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let mut logged = None;
    loop {
        match attempt().await {
            Err(Error::Unavailable(cause) | Error::Unknown(cause)) => {
                if logged.as_ref() != Some(&cause) {
                    tracing::warn!("waiting for the store: {cause}");
                    logged = Some(cause);
                }
                tokio::time::sleep(TRY_AGAIN_AFTER).await;
            }
            result => return result,
        }
    }
}
