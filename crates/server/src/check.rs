//! What is refused before a server changes anything.

use std::net::SocketAddr;

use doggedly_store::Joining;

use crate::config::Config;
use crate::data_folder::DataFolder;
use crate::error::{Error, because};

impl Config {
    /// Checks that the PostgreSQL store can be reached and used, or else that the data folder is a mount if it must be. It changes nothing.
    pub async fn check_store(&self) -> Result<(), Error> {
        let Some(database) = &self.store else {
            return DataFolder::new(self).check_mount().map_err(because);
        };
        DataFolder::new(self).refuse_to_leave_messages().map_err(because)?;
        Joining::check(database.clone()).await.map_err(because)
    }

    /// Checks each outbox against its database, and changes nothing there. Returns what should be mended.
    pub async fn check_outboxes(&self) -> Result<Vec<String>, doggedly_outbox::Error> {
        doggedly_outbox::check(&self.outboxes, self.max_body).await
    }

    /// Why a start would be refused that has no more flags than this check.
    pub async fn needs_of_start(&self) -> Vec<Error> {
        let mut needs = Vec::new();
        if let Ok(mut addresses) = tokio::net::lookup_host(&self.listen).await
            && let Err(need) = addresses.try_for_each(|address| self.check_exposure(address))
        {
            needs.push(need);
        }
        if let Err(need) = self.check_place_for_rows() {
            needs.push(need);
        }
        needs
    }

    /// Refuses to serve an address to anyone who can reach it, unless that was asked for.
    pub(crate) fn check_exposure(&self, address: SocketAddr) -> Result<(), Error> {
        if address.ip().is_loopback() || self.no_auth || !self.tokens.is_empty() {
            return Ok(());
        }
        Err(because(format!(
            "{address} is not a loopback address and there are no tokens, so anyone who can reach it could do anything; \
             add [[tokens]] to the config file, or pass --no-auth"
        )))
    }

    /// Refuses to move an outbox's rows into a folder that nobody has chosen.
    pub(crate) fn check_place_for_rows(&self) -> Result<(), Error> {
        if self.outboxes.is_empty() || self.data_is_chosen || self.store.is_some() {
            return Ok(());
        }
        Err(because(
            "an outbox moves rows out of your database, so say where they are kept from then on: give --data a folder that lasts, or --store",
        ))
    }
}
