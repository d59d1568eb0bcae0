//! Decides whether to believe a server's certificate.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::crl::CertificateList;

use super::PROVIDER;
use super::handmade::Handmade;

/// The certificates that vouch for servers.
#[derive(Debug)]
pub(crate) struct Trusted {
    roots: RootCertStore,
    /// Those that the user has named in a file. Only they vouch for [handmade](super::handmade) certificates.
    named: Vec<Handmade>,
}

impl Trusted {
    pub(crate) fn named(certificates: Vec<CertificateDer<'_>>) -> Arc<Self> {
        let named = certificates.iter().filter_map(|der| Handmade::parse(der).ok()).collect();
        Arc::new(Self { named, ..Self::public(certificates) })
    }

    fn public(certificates: Vec<CertificateDer<'_>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self { roots, named: Vec::new() }
    }

    /// The machine's, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
    pub(crate) fn of_system() -> Arc<Self> {
        static SYSTEM: LazyLock<Arc<Trusted>> = LazyLock::new(|| {
            let certificates = rustls_native_certs::load_native_certs().certs;
            if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some())
            {
                Trusted::named(certificates)
            } else {
                Arc::new(Trusted::public(certificates))
            }
        });
        SYSTEM.clone()
    }
}

#[derive(Debug)]
pub(crate) struct Verifier {
    /// Without any, every certificate is taken.
    pub(crate) trusted: Option<Arc<Trusted>>,
    pub(crate) checks_name: bool,
    pub(crate) revoked: Vec<CertificateList>,
}

impl Verifier {
    fn check_chain(
        trusted: &Trusted,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        let by_rules = ParsedCertificate::try_from(own).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &trusted.roots, chain, now, algorithms)
        });
        let Err(error) = by_rules else { return Ok(()) };
        let Ok(own) = Handmade::parse(own) else { return Err(error) };
        if !own.is_unusual() {
            return Err(error);
        }
        let chain: Vec<Handmade> =
            chain.iter().filter_map(|der| Handmade::parse(der).ok()).collect();
        Ok(own.check_chain(&chain, &trusted.named, now)?)
    }

    fn check_name(
        trusted: &Trusted,
        own: &CertificateDer<'_>,
        name: &ServerName<'_>,
    ) -> Result<(), Error> {
        let by_rules =
            ParsedCertificate::try_from(own).and_then(|own| verify_server_name(&own, name));
        let Err(error) = by_rules else { return Ok(()) };
        match Handmade::parse(own) {
            Ok(own) if !trusted.named.is_empty() && own.is_for(name) => Ok(()),
            Ok(own) if own.is_unusual() => Err(CertificateError::NotValidForName.into()),
            _ => Err(error),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        Self::check_chain(trusted, own, chain, now)?;
        if self.checks_name {
            Self::check_name(trusted, own, name)?;
        }
        for list in &self.revoked {
            for certificate in [own].into_iter().chain(chain) {
                if Handmade::parse(certificate)?.is_in(list) {
                    return Err(CertificateError::Revoked.into());
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let supported = &PROVIDER.signature_verification_algorithms;
        if ParsedCertificate::try_from(own).is_ok() {
            return verify_tls12_signature(message, own, signed, supported);
        }
        let of_scheme = supported.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        if Handmade::parse(own)?.has_signed(message, signed.signature(), algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let supported = &PROVIDER.signature_verification_algorithms;
        if ParsedCertificate::try_from(own).is_ok() {
            return verify_tls13_signature(message, own, signed, supported);
        }
        let key = Handmade::parse(own)?.public_key()?;
        verify_tls13_signature_with_raw_key(message, &key, signed, supported)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
