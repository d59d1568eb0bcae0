//! TLS settings for connections to other servers.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme, WantsVerifier, WantsVersions,
};

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

/// Begins either side's settings, with the one provider that is built in.
pub fn builder<Side: ConfigSide>(
    begin: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    begin(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider has every version")
}

/// The certificates that this machine trusts, or those that `SSL_CERT_FILE` names.
pub fn system_roots() -> Arc<RootCertStore> {
    static ROOTS: LazyLock<Arc<RootCertStore>> =
        LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));
    ROOTS.clone()
}

fn roots(certificates: Vec<CertificateDer<'_>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

/// What `sslmode` asks to be checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verification {
    None,
    Chain,
    ChainAndName,
}

#[derive(Default)]
pub(super) struct Files {
    pub(super) roots: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

pub(super) fn for_postgres(
    verification: Verification,
    files: &Files,
) -> Result<ClientConfig, String> {
    let certificates = |parameter: &str, path: &str| {
        let read =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        read.map_err(|error| format!("{parameter}: {path}: {error}"))
    };
    let trusted = match (verification, files.roots.as_deref()) {
        (Verification::None, _) => None,
        (_, None | Some("system")) => Some(system_roots()),
        (_, Some(path)) => Some(roots(certificates("sslrootcert", path)?)),
    };
    let builder = match (builder(ClientConfig::builder_with_provider), trusted) {
        (builder, Some(trusted)) if verification == Verification::ChainAndName => {
            builder.with_root_certificates(trusted)
        }
        (builder, trusted) => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName(trusted)))
        }
    };
    match (&files.certificate, &files.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(path)) => {
            let key = PrivateKeyDer::from_pem_file(path)
                .map_err(|error| format!("sslkey: {path}: {error}"))?;
            builder
                .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                .map_err(|error| format!("sslcert: {error}"))
        }
        _ => Err("give both sslcert and sslkey, or neither".into()),
    }
}

/// Takes a certificate for any name: one that these roots vouch for, or without roots any at all.
#[derive(Debug)]
struct AnyName(Option<Arc<RootCertStore>>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.0 {
            verify_server_cert_signed_by_trust_anchor(
                &own.try_into()?,
                roots,
                chain,
                now,
                PROVIDER.signature_verification_algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, own, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
