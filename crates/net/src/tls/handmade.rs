//! Certificates as people make them with `openssl`, which OpenSSL takes and the rules of the web don't.
//!
//! There are three kinds: one of version 1, one that is marked as an authority and is used for a server all the
//! same, and one that has its name only in its subject.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::crl::CertificateList;
use x509_cert::der::asn1::{BitString, ObjectIdentifier};
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, TbsCertificate, Version};

use super::crypto::PROVIDER;

/// How many certificates may stand between a server's and a trusted one.
const MAX_INTERMEDIATES: u8 = 4;

#[derive(Debug, PartialEq)]
pub(super) struct Handmade(Certificate);

/// An algorithm's identifier, in the form in which rustls has it.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> Vec<u8> {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).expect("what was decoded can be encoded");
    bytes
}

impl Handmade {
    pub(super) fn parse(der: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        Certificate::from_der(der).map(Self).map_err(|_| CertificateError::BadEncoding)
    }

    fn fields(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    fn constraints(&self) -> Option<BasicConstraints> {
        self.fields().get().ok().flatten().map(|(_, constraints)| constraints)
    }

    /// Whether rustls refuses it as a server's certificate, whoever has signed it.
    pub(super) fn is_unusual(&self) -> bool {
        self.fields().version != Version::V3
            || self.fields().extensions.is_none()
            || self.constraints().is_some_and(|constraints| constraints.ca)
    }

    /// Checks that it is one of `trusted`, or that one of those has signed it, directly or through `chain`.
    pub(super) fn check_chain(
        &self,
        chain: &[Self],
        trusted: &[Self],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        self.check_itself(now)?;
        if trusted.contains(self) {
            return Ok(());
        }
        let mut current = self;
        for below in 0..=MAX_INTERMEDIATES {
            if let Some(root) =
                trusted.iter().find(|root| root.may_issue(below, true) && root.has_issued(current))
            {
                return root.check_itself(now);
            }
            let issuer = chain
                .iter()
                .find(|issuer| issuer.may_issue(below, false) && issuer.has_issued(current));
            current = issuer.ok_or(CertificateError::UnknownIssuer)?;
            current.check_itself(now)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// It must be valid now and for servers, and have no extension whose rules are not checked here.
    fn check_itself(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.fields().validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        let usage =
            self.fields().get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
        if usage.is_some_and(|(_, usage)| !usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose);
        }
        let checked = [
            rfc5280::ID_CE_BASIC_CONSTRAINTS,
            rfc5280::ID_CE_KEY_USAGE,
            rfc5280::ID_CE_EXT_KEY_USAGE,
            rfc5280::ID_CE_SUBJECT_ALT_NAME,
        ];
        for extension in self.fields().extensions.iter().flatten() {
            let binds = extension.critical || extension.extn_id == rfc5280::ID_CE_NAME_CONSTRAINTS;
            if binds && !checked.contains(&extension.extn_id) {
                return Err(CertificateError::UnhandledCriticalExtension);
            }
        }
        Ok(())
    }

    /// Whether it is an authority that may have so many others below it. A trusted root of version 1 can't say so.
    fn may_issue(&self, below: u8, is_trusted: bool) -> bool {
        let may_sign = match self.fields().get::<KeyUsage>() {
            Ok(usage) => usage.is_none_or(|(_, usage)| usage.key_cert_sign()),
            Err(_) => false,
        };
        let is_old_root =
            self.fields().version == Version::V1 && self.fields().issuer == self.fields().subject;
        match self.constraints() {
            Some(limits) => {
                may_sign && limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most)
            }
            None => is_trusted && is_old_root,
        }
    }

    /// By name alone.
    pub(super) fn is_issuer_of(&self, other: &Self) -> bool {
        other.fields().issuer == self.fields().subject
    }

    pub(super) fn has_issued(&self, other: &Self) -> bool {
        self.is_issuer_of(other)
            && self.has_signed_der(other.fields(), &other.0.signature, &other.0.signature_algorithm)
    }

    /// Whether a list of revoked certificates is its own, and still in force.
    pub(super) fn vouches_for(&self, list: &CertificateList, now: UnixTime) -> bool {
        let fields = &list.tbs_cert_list;
        fields.issuer == self.fields().subject
            && fields
                .next_update
                .is_none_or(|end| now.as_secs() <= end.to_unix_duration().as_secs())
            && self.has_signed_der(fields, &list.signature, &list.signature_algorithm)
    }

    fn has_signed_der(
        &self,
        fields: &impl Encode,
        signature: &BitString,
        algorithm: &AlgorithmIdentifierOwned,
    ) -> bool {
        let (Ok(signed), Some(signature)) = (fields.to_der(), signature.as_bytes()) else {
            return false;
        };
        let wanted = contents(algorithm);
        let algorithms = PROVIDER.signature_verification_algorithms.all.iter().copied();
        self.has_signed(
            &signed,
            signature,
            algorithms.filter(|algorithm| *algorithm.signature_alg_id() == wanted),
        )
    }

    fn has_extension(&self, id: ObjectIdentifier) -> bool {
        self.fields().extensions.iter().flatten().any(|extension| extension.extn_id == id)
    }

    pub(super) fn limits_names(&self) -> bool {
        self.has_extension(rfc5280::ID_CE_NAME_CONSTRAINTS)
    }

    pub(super) fn has_alternative_names(&self) -> bool {
        self.has_extension(rfc5280::ID_CE_SUBJECT_ALT_NAME)
    }

    /// Whether its key has made this signature, by one of these algorithms.
    pub(super) fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let key = &self.fields().subject_public_key_info;
        let kind = contents(&key.algorithm);
        algorithms.any(|algorithm| {
            *algorithm.public_key_alg_id() == kind
                && algorithm
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    pub(super) fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        let key = self.fields().subject_public_key_info.to_der();
        key.map(Into::into).map_err(|_| CertificateError::BadEncoding)
    }

    /// Whether it names a host. Its subject counts only if it has no alternative name of the host's kind.
    pub(super) fn is_for(&self, host: &ServerName<'_>) -> bool {
        let Ok(alternatives) = self.fields().get::<SubjectAltName>() else { return false };
        let address = match host {
            ServerName::IpAddress(address) => Some(IpAddr::from(*address)),
            _ => None,
        };
        let mut has_name_of_kind = false;
        for name in alternatives.into_iter().flat_map(|(_, names)| names.0) {
            let is_match = match (&name, address) {
                (GeneralName::DnsName(pattern), _) => matches(pattern.as_bytes(), host),
                (GeneralName::IpAddress(bytes), Some(IpAddr::V4(address))) => {
                    bytes.as_bytes() == address.octets()
                }
                (GeneralName::IpAddress(bytes), Some(IpAddr::V6(address))) => {
                    bytes.as_bytes() == address.octets()
                }
                _ => false,
            };
            if is_match {
                return true;
            }
            has_name_of_kind |= matches!(
                (name, address),
                (GeneralName::DnsName(_), None) | (GeneralName::IpAddress(_), Some(_))
            );
        }
        let mut attributes = self.fields().subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = attributes.find(|attribute| attribute.oid == rfc4519::CN);
        !has_name_of_kind && common_name.is_some_and(|name| matches(name.value.value(), host))
    }

    pub(super) fn is_in(&self, list: &CertificateList) -> bool {
        let mut revoked = list.tbs_cert_list.revoked_certificates.iter().flatten();
        revoked.any(|entry| entry.serial_number == self.fields().serial_number)
    }
}

/// A pattern may begin with `*.`, which stands for one label of a name.
fn matches(pattern: &[u8], host: &ServerName<'_>) -> bool {
    let text = host.to_str();
    match (pattern.strip_prefix(b"*."), text.split_once('.'), host) {
        (Some(domain), Some((_, own_domain)), ServerName::DnsName(_)) => {
            domain.eq_ignore_ascii_case(own_domain.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(text.as_bytes()),
    }
}
