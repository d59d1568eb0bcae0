//! The config file as it is written, and the files that it names.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use doggedly_engine::{Object, QueueLabels};
use doggedly_log::{Cipher, Compression};
use doggedly_wire::lenient::AnyCase;
use doggedly_wire::{Size, Span};
use ipnet::IpNet;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;

use super::text::read_key;
use super::tokens;
use doggedly_wire::lenient::without_value;

const BLOCK_SIZES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) listen: Option<String>,
    pub(super) data: Option<PathBuf>,
    pub(super) max_body: Option<Size>,
    pub(super) max_memory: Option<Size>,
    pub(super) auto_create: Option<bool>,
    pub(super) store: Option<String>,
    pub(super) cluster: ClusterSection,
    pub(super) storage: StorageSection,
    pub(super) tls: Option<TlsSection>,
    pub(super) tokens: Vec<tokens::Section>,
    pub(super) sinks: SinksSection,
    pub(super) sqs: SqsSection,
    pub(super) metrics: MetricsSection,
    pub(super) defaults: BTreeMap<String, Object>,
    pub(super) queues: BTreeMap<String, Object>,
    pub(super) outboxes: Vec<doggedly_outbox::Section>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StorageSection {
    pub(super) block_size: Option<Size>,
    pub(super) compression: Option<AnyCase<Compression>>,
    pub(super) cipher: Option<AnyCase<Cipher>>,
    pub(super) key_file: Option<PathBuf>,
    pub(super) old_key_files: Vec<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ClusterSection {
    pub(super) lease: Option<Span>,
    pub(super) advertise: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TlsSection {
    pub(super) cert_file: PathBuf,
    pub(super) key_file: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SinksSection {
    #[serde(deserialize_with = "ranges")]
    pub(crate) allow: Option<Vec<IpNet>>,
    pub(crate) max_connections: Option<NonZeroUsize>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SqsSection {
    pub(super) account: doggedly_sqs::Account,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MetricsSection {
    pub(super) per_queue: Option<bool>,
    pub(super) max_queues: Option<NonZeroUsize>,
}

impl File {
    /// An error gives the line's number and not its text, which may hold a secret.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let describe = |path: &str, error: &toml::de::Error| {
            let cause = without_value(error.message().trim_end());
            let start = error.span().map(|span| span.start);
            let line =
                start.map(|start| format!(" (line {})", text[..start].matches('\n').count() + 1));
            let hint = match path {
                "" if start.is_some_and(|start| text[start..].starts_with(['“', '‘'])) => {
                    "; use straight quotes"
                }
                "tokens: " | "outboxes: " => {
                    "; begin each with its table's name in double brackets"
                }
                _ if path.starts_with("defaults.") => "; name the queues, as in [defaults.\"*\"]",
                _ => "",
            };
            format!("{path}{cause}{}{hint}", line.unwrap_or_default())
        };
        let document = toml::Deserializer::parse(text).map_err(|error| describe("", &error))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| describe(&format!("{}: ", error.path()), error.inner()))
    }
}

/// A bare address is a range of one.
fn ranges<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<IpNet>>, D::Error> {
    let range = |text: String| {
        let range = text.parse().ok().or(text.parse::<std::net::IpAddr>().ok().map(IpNet::from));
        range.ok_or_else(|| {
            serde::de::Error::custom(format!(
                "{text:?} is not an address or a range, such as \"10.1.0.0/16\""
            ))
        })
    };
    Vec::deserialize(from)?.into_iter().map(range).collect::<Result<_, _>>().map(Some)
}

impl MetricsSection {
    pub(super) fn labels(&self) -> Result<QueueLabels, String> {
        match (self.per_queue, self.max_queues) {
            (Some(false), Some(_)) => Err("metrics.max_queues: with per_queue = false no queue has series of its own; remove one".into()),
            (Some(false), None) => Ok(QueueLabels::None),
            (_, most) => Ok(QueueLabels::UpTo(most.map_or(1000, NonZeroUsize::get))),
        }
    }
}

impl StorageSection {
    /// The name of one of the settings that are given.
    pub(super) fn any_given(&self) -> Option<&'static str> {
        let settings = [
            ("cipher", self.cipher.is_some_and(|cipher| cipher.0 != Cipher::None)),
            ("key_file", self.key_file.is_some()),
            ("old_key_files", !self.old_key_files.is_empty()),
            (
                "compression",
                self.compression.is_some_and(|compression| compression.0 != Compression::None),
            ),
            ("block_size", self.block_size.is_some()),
        ];
        settings.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    pub(super) fn options(self, folder: &Path) -> Result<doggedly_log::Options, String> {
        let block_size =
            self.block_size.map_or(doggedly_log::Options::default().block_size, |size| size.0);
        if !BLOCK_SIZES.contains(&block_size) {
            return Err(format!(
                "storage.block_size: {} is not between 4KiB and 1GiB",
                Size(block_size)
            ));
        }
        let read_key = |setting: &str, path: &Path| {
            read_key(&folder.join(path)).map_err(|cause| format!("storage.{setting}: {cause}"))
        };
        // Without a cipher, a key is still needed for as long as blocks that were written with one remain.
        let is_for_decrypting = self.key_file.is_some() && self.cipher.is_none();
        let key_file = self.key_file.unwrap_or_else(|| "doggedly.key".into());
        let cipher = self.cipher.unwrap_or_default().0;
        let key_wanted =
            cipher != Cipher::None || is_for_decrypting || folder.join(&key_file).exists();
        Ok(doggedly_log::Options {
            block_size,
            compression: self.compression.unwrap_or_default().0,
            cipher,
            key: key_wanted.then(|| read_key("key_file", &key_file)).transpose()?,
            old_keys: self
                .old_key_files
                .iter()
                .map(|path| read_key("old_key_files", path))
                .collect::<Result<_, _>>()?,
        })
    }
}

impl TlsSection {
    pub(super) fn load(self, folder: &Path) -> Result<Arc<rustls::ServerConfig>, String> {
        let cert_file = folder.join(self.cert_file);
        let key_file = folder.join(self.key_file);
        let chain = (CertificateDer::pem_file_iter(&cert_file).and_then(Iterator::collect))
            .map_err(|error| format!("tls.cert_file: {}: {error}", cert_file.display()))?;
        let key = PrivateKeyDer::from_pem_file(&key_file)
            .map_err(|error| format!("tls.key_file: {}: {error}", key_file.display()))?;
        let config = doggedly_net::tls::builder(rustls::ServerConfig::builder_with_provider)
            .with_no_client_auth()
            .with_single_cert(chain, key);
        config.map(Arc::new).map_err(|error| format!("tls: {error}"))
    }
}
