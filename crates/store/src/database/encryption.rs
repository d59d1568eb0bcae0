//! What `sslmode` and its kin ask of a connection.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use super::hosts::Host;
use super::parameters::{Parameters, in_home};
use crate::tls::{Names, Trusted, Verifier, provider};

#[derive(Clone)]
pub(super) struct Encryption {
    /// How to connect over TCP. The second mode is tried if the server turns the first down.
    pub(super) modes: &'static [SslMode],
    pub(super) connector: MakeRustlsConnect,
}

/// Finds the files that parameters name.
struct Files<'a> {
    parameters: &'a Parameters,
    folder: &'a Path,
}

impl Files<'_> {
    /// A relative path is beside the config file if a file is there, and otherwise in the working folder.
    fn named(&self, parameter: &str) -> Option<PathBuf> {
        let path = self.parameters.get(parameter)?;
        let beside_config = self.folder.join(path);
        Some(if beside_config.exists() { beside_config } else { path.into() })
    }

    /// The file that is named, or else the one that libpq looks for, if that is there.
    fn find(&self, parameter: &str, default: &str) -> Option<PathBuf> {
        if let Some(path) = self.named(parameter) {
            return Some(path);
        }
        let path = in_home(".postgresql")?.join(default);
        path.exists().then_some(path)
    }
}

fn read_pem<T: PemObject>(parameter: &str, path: &Path) -> Result<Vec<T>, String> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<T>, _>>) {
        Ok(items) if items.is_empty() => {
            Err(format!("{parameter}: {}: it has nothing of that kind in PEM", path.display()))
        }
        Ok(items) => Ok(items),
        Err(error) => Err(format!("{parameter}: {}: {error}", path.display())),
    }
}

impl Encryption {
    /// `folder` is the config file's.
    pub(super) fn new(
        parameters: &Parameters,
        hosts: &[Host],
        folder: &Path,
    ) -> Result<Self, String> {
        let files = Files { parameters, folder };
        let mode = mode(parameters)?;
        let mode = if hosts.iter().all(Host::is_socket) { "disable" } else { mode };
        let modes: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            _ => &[SslMode::Require],
        };
        let names = if mode == "verify-full" { Names::AsLibpq } else { Names::Unchecked };
        let mut verifier = Verifier { trusted: None, names, revoked: Vec::new() };
        let mut identity = None;
        if mode != "disable" {
            verifier.trusted = trusted(&files, mode)?;
            verifier.revoked = revocation_lists(&files)?;
            identity = client_certificate(&files)?;
        }

        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(parameters)?)
            .map_err(|_| "the ssl_*_protocol_version parameters leave neither TLSv1.2 nor TLSv1.3")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = parameters.word("sslsni", &["1", "0"])? == "1";
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { modes, connector: MakeRustlsConnect::new(config) })
    }
}

/// `sslmode`, made stricter by the parameters that ask for that in other words.
fn mode(parameters: &Parameters) -> Result<&'static str, String> {
    let mode = parameters
        .word("sslmode", &["prefer", "disable", "allow", "require", "verify-ca", "verify-full"])?;
    let is_strict = parameters.word("sslaccept", &["accept_invalid_certs", "strict"])? == "strict";
    Ok(match mode {
        "disable" => mode,
        _ if is_strict || parameters.get("sslrootcert") == Some("system") => "verify-full",
        _ if parameters.get("sslmode").is_none() && parameters.get("requiressl") == Some("1") => {
            "require"
        }
        _ => mode,
    })
}

/// Prisma has `sslcert` name the certificate that vouches for the server.
fn is_prismas_root(parameters: &Parameters) -> bool {
    parameters.get("sslaccept").is_some() && parameters.get("sslkey").is_none()
}

/// Wherever there is a file of roots, the server's certificate is checked against it.
fn trusted(files: &Files<'_>, mode: &str) -> Result<Option<Arc<Trusted>>, String> {
    if files.parameters.get("sslrootcert") == Some("system") {
        return Ok(Some(Trusted::of_system()));
    }
    let mut roots = files.find("sslrootcert", "root.crt");
    if is_prismas_root(files.parameters)
        && let Some(path) = files.named("sslcert")
    {
        roots = Some(path);
    }
    match (roots, mode) {
        (Some(path), "prefer" | "allow") if !path.exists() => Ok(None),
        (Some(path), _) => Ok(Some(Trusted::named(read_pem("sslrootcert", &path)?))),
        (None, "verify-full") => Ok(Some(Trusted::of_system())),
        (None, "verify-ca") => {
            Err("sslmode=verify-ca needs sslrootcert, since with the machine's roots anybody's \
            certificate would pass; name the server's authority there, or use verify-full"
                .into())
        }
        (None, _) => Ok(None),
    }
}

fn revocation_lists(files: &Files<'_>) -> Result<Vec<CertificateList>, String> {
    let mut paths = Vec::new();
    if let Some(path) = files.find("sslcrl", "root.crl")
        && path.exists()
    {
        paths.push(path);
    }
    if let Some(folder) = files.named("sslcrldir") {
        let entries = folder
            .read_dir()
            .map_err(|error| format!("sslcrldir: {}: {error}", folder.display()))?;
        paths.extend(entries.flatten().map(|entry| entry.path()));
    }
    let mut lists = Vec::new();
    for path in paths {
        for der in read_pem::<CertificateRevocationListDer<'_>>("sslcrl", &path)? {
            lists.push(CertificateList::from_der(&der).map_err(|_| {
                format!(
                    "sslcrl: {}: only a list of version 2 can be read; make it with a crlnumber",
                    path.display()
                )
            })?);
        }
    }
    Ok(lists)
}

fn client_certificate(files: &Files<'_>) -> Result<Option<CertifiedKey>, String> {
    let is_wanted = files.parameters.word("sslcertmode", &["allow", "disable"])? == "allow";
    let Some(path) = files.find("sslcert", "postgresql.crt") else { return Ok(None) };
    if !is_wanted || !path.exists() || is_prismas_root(files.parameters) {
        return Ok(None);
    }
    let chain: Vec<CertificateDer<'_>> = read_pem("sslcert", &path)?;
    let path = files
        .find("sslkey", "postgresql.key")
        .ok_or("sslcert needs its key; name that in sslkey")?;
    let key = PrivateKeyDer::from_pem_file(&path).map_err(|error| {
        format!("sslkey: {}: {error}; it must be PEM, and not encrypted", path.display())
    })?;
    let key = provider()
        .key_provider
        .load_private_key(key)
        .map_err(|error| format!("sslkey: {error}"))?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let lowest =
        parameters.word("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"])?;
    let highest =
        parameters.word("ssl_max_protocol_version", &["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"])?;
    let mut versions = Vec::new();
    for (name, version) in [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)] {
        // The versions' names sort as the versions do.
        if lowest <= name && name <= highest {
            versions.push(version);
        }
    }
    Ok(versions)
}
