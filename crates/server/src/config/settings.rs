//! All settings, put together and checked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use doggedly_api::Tokens;
use doggedly_engine::{MemoryLimit, Policies, QueueLabels};
use doggedly_log::Folder;
use doggedly_outbox::Outbox;
use doggedly_sinks::table::locate_files;
use doggedly_store::database::Database;
use doggedly_wire::{Size, Span, limits};

use super::file::{File, SinksSection};
use super::text::read_text;
use super::tokens;
use crate::error::Error;
use crate::machine_memory;

/// What flags and variables set, in place of the file.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "each field is the flag of its name")]
pub struct Overrides {
    pub config: Option<PathBuf>,
    pub listen: Option<String>,
    pub data: Option<PathBuf>,
    pub store: Option<String>,
    pub advertise: Option<String>,
    pub outbox: Option<String>,
    pub max_body: Option<Size>,
    pub auto_create: Option<bool>,
    pub no_auth: bool,
    pub start_paused: bool,
    pub data_must_be_mounted: bool,
}

/// All settings, checked.
#[derive(Debug)]
pub struct Config {
    /// The embedded log's folder.
    pub data: PathBuf,
    /// How the embedded log is written.
    pub storage: doggedly_log::Options,
    /// Whether `data` was given, and is not just the default.
    pub(crate) data_is_chosen: bool,
    pub(crate) data_must_be_mounted: bool,
    /// Whether a cipher or a key was named, if only to decrypt.
    pub(crate) encryption_is_chosen: bool,
    /// The database that takes the embedded log's place.
    pub(crate) store: Option<Database>,
    pub(crate) cluster_lease: Span,
    pub(crate) advertise: Option<String>,
    pub(crate) outboxes: Vec<Outbox>,
    pub(crate) listen: String,
    pub(crate) no_auth: bool,
    pub(crate) start_paused: bool,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) max_body: usize,
    pub(crate) memory_limit: Option<MemoryLimit>,
    pub(crate) auto_create: bool,
    pub(crate) tokens: Tokens,
    pub(crate) sinks: SinksSection,
    pub(crate) sqs_account: doggedly_sqs::Account,
    pub(crate) queue_labels: QueueLabels,
    pub(crate) policies: Arc<Policies>,
}

impl Config {
    /// Reads and checks the settings, and the files that they name.
    pub fn load(overrides: &Overrides) -> Result<Self, Error> {
        let Some(path) = &overrides.config else {
            return Self::new(File::default(), Path::new(""), overrides).map_err(Error);
        };
        let config = read_text(path)
            .and_then(|text| File::parse(&text))
            .and_then(|file| Self::new(file, path.parent().unwrap_or(Path::new("")), overrides));
        config.map_err(|cause| Error(format!("{}: {cause}", path.display())))
    }

    /// How many queues the file sets.
    pub fn queue_count(&self) -> usize {
        self.policies.queue_names().count()
    }

    /// Paths in the file are relative to `folder`, which is its own.
    fn new(mut file: File, folder: &Path, overrides: &Overrides) -> Result<Self, String> {
        let max_body = overrides.max_body.or(file.max_body).unwrap_or(Size(1 << 20));
        if !(1..=limits::BODY_BYTES as u64).contains(&max_body.0) {
            return Err(format!(
                "max_body: {max_body} is not between 1B and {}",
                Size(limits::BODY_BYTES as u64)
            ));
        }
        let listen =
            overrides.listen.clone().or(file.listen).unwrap_or_else(|| "127.0.0.1:7733".into());
        if listen
            .rsplit_once(':')
            .is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err())
        {
            return Err(format!(
                "listen: {listen:?} is not an address and port, such as \"127.0.0.1:7733\""
            ));
        }
        let data = overrides.data.clone().or(file.data.map(|data| folder.join(data)));
        let store = overrides
            .store
            .as_ref()
            .or(file.store.as_ref())
            .map(|url| Database::new(url, folder))
            .transpose()
            .map_err(|cause| format!("store: {cause}"))?;
        if let Some(setting) = file.storage.any_given().filter(|_| store.is_some()) {
            return Err(format!(
                "storage.{setting}: it is for the embedded log, and would do nothing with a PostgreSQL store; remove it"
            ));
        }
        let cluster_settings = [
            ("advertise", overrides.advertise.is_some() || file.cluster.advertise.is_some()),
            ("lease", file.cluster.lease.is_some()),
        ];
        if let Some((setting, _)) =
            cluster_settings.iter().find(|(_, is_given)| *is_given && store.is_none())
        {
            return Err(format!(
                "cluster.{setting}: only nodes that share a PostgreSQL store are a cluster; give store, or remove this"
            ));
        }
        let cluster_lease = file.cluster.lease.unwrap_or(Span::from_secs(10));
        if !(Span::from_millis(500)..=Span::from_secs(3600)).contains(&cluster_lease) {
            return Err(format!("cluster.lease: {cluster_lease} is not between 500ms and 1h"));
        }
        let advertise = overrides
            .advertise
            .clone()
            .or(file.cluster.advertise)
            .map(|url| url.trim_end_matches('/').to_string());
        if advertise.as_ref().is_some_and(|url| {
            !url.parse::<http::Uri>()
                .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
        }) {
            return Err("cluster.advertise: not a URL such as \"http://node-1:7733\"".into());
        }
        let folder_of_log = data.clone().unwrap_or_else(|| "doggedly-data".into());
        // For a log that is there, a key alone is the way to decrypt it.
        if file.storage.key_file.is_some()
            && file.storage.cipher.is_none()
            && Folder::has_log(&folder_of_log) == Ok(false)
        {
            return Err(
                "storage.key_file: a key alone encrypts nothing; add cipher = \"aes-gcm\"".into()
            );
        }
        for (section, tables) in [("defaults", &mut file.defaults), ("queues", &mut file.queues)] {
            for (name, policy) in tables {
                if let Some(sink) = policy.get_mut("sink") {
                    locate_files(sink, folder)
                        .map_err(|cause| format!("{section}.{name}.{cause}"))?;
                }
            }
        }
        let policies = Policies::new(file.defaults, file.queues)?;
        policies.check_bodies(max_body.0 as usize)?;
        Ok(Self {
            store,
            cluster_lease,
            advertise,
            data_is_chosen: data.is_some(),
            data_must_be_mounted: overrides.data_must_be_mounted,
            encryption_is_chosen: file.storage.cipher.is_some() || file.storage.key_file.is_some(),
            outboxes: Outbox::all(file.outboxes, overrides.outbox.as_deref(), folder)?,
            data: folder_of_log,
            storage: file.storage.options(folder)?,
            listen,
            no_auth: overrides.no_auth,
            start_paused: overrides.start_paused,
            tls: file.tls.map(|tls| tls.load(folder)).transpose()?,
            max_body: max_body.0 as usize,
            memory_limit: machine_memory::limit(file.max_memory)?,
            auto_create: overrides.auto_create.or(file.auto_create).unwrap_or(true),
            tokens: tokens::read(file.tokens, folder)?,
            sinks: file.sinks,
            sqs_account: file.sqs.account,
            queue_labels: file.metrics.labels()?,
            policies: Arc::new(policies),
        })
    }
}
