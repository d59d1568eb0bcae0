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

use super::crypto::PROVIDER;
use super::handmade::Handmade;

/// The certificates that vouch for servers.
#[derive(Debug)]
pub struct Trusted {
    roots: RootCertStore,
    /// Those that the user has named in a file. Only they vouch for [handmade](super::handmade) certificates.
    named: Vec<Handmade>,
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Vec<Handmade> {
    certificates.iter().filter_map(|der| Handmade::parse(der).ok()).collect()
}

impl Trusted {
    /// Those that the operator has named. Each may also be a server's own.
    pub fn named(certificates: Vec<CertificateDer<'_>>) -> Arc<Self> {
        let named = parse_all(&certificates);
        Arc::new(Self { named, ..Self::public(certificates) })
    }

    fn public(certificates: Vec<CertificateDer<'_>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self { roots, named: Vec::new() }
    }

    /// The machine's, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
    pub fn of_system() -> Arc<Self> {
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

/// How a certificate's names are checked. The two differ in when its subject counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// Not at all.
    Unchecked,
    /// While it has no alternative name of the host's kind.
    AsLibpq,
    /// While it has no alternative name at all.
    AsCurl,
}

/// Checks a server's certificate.
#[derive(Debug)]
pub struct Verifier {
    /// Without any, every certificate is taken.
    pub trusted: Option<Arc<Trusted>>,
    /// How its names are checked.
    pub names: Names,
    /// Lists of certificates that are trusted no longer.
    pub revoked: Vec<CertificateList>,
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
        Ok(own.check_chain(&parse_all(chain), &trusted.named, now)?)
    }

    fn check_name(
        &self,
        trusted: &Trusted,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
    ) -> Result<(), Error> {
        let by_rules =
            ParsedCertificate::try_from(own).and_then(|own| verify_server_name(&own, name));
        let Err(error) = by_rules else { return Ok(()) };
        let Ok(own) = Handmade::parse(own) else { return Err(error) };

        // rustls has held only the alternative names against the limits that an authority may have.
        let others = parse_all(chain);
        let is_in_use =
            |root: &&Handmade| others.iter().chain([&own]).any(|one| root.is_issuer_of(one));
        let is_limited = others.len() < chain.len()
            || others
                .iter()
                .chain(trusted.named.iter().filter(is_in_use))
                .any(Handmade::limits_names);
        let is_decided = self.names == Names::AsCurl && own.has_alternative_names();
        if !trusted.named.is_empty() && !is_limited && !is_decided && own.is_for(name) {
            Ok(())
        } else if own.is_unusual() {
            Err(CertificateError::NotValidForName.into())
        } else {
            Err(error)
        }
    }

    /// Each certificate needs a current list of its issuer's, and must not be in it.
    fn check_revocation(
        &self,
        trusted: &Trusted,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let all =
            [own].into_iter().chain(chain).map(Handmade::parse).collect::<Result<Vec<_>, _>>()?;
        for certificate in &all {
            let issuer =
                trusted.named.iter().chain(&all).find(|issuer| issuer.has_issued(certificate));
            let is_valid = |list: &&CertificateList| {
                issuer.is_some_and(|issuer| issuer.vouches_for(list, now))
            };
            let lists: Vec<_> = self.revoked.iter().filter(is_valid).collect();
            if lists.is_empty() {
                return Err(CertificateError::UnknownRevocationStatus);
            }
            if lists.iter().any(|list| certificate.is_in(list)) {
                return Err(CertificateError::Revoked);
            }
        }
        Ok(())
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
        if self.names != Names::Unchecked {
            self.check_name(trusted, own, chain, name)?;
        }
        if !self.revoked.is_empty() {
            self.check_revocation(trusted, own, chain, now)?;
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
