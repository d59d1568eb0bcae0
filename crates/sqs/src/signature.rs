//! AWS's Signature Version 4, in the `Authorization` header.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use data_encoding::HEXLOWER;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::digests::sha256;
use crate::fault::{Kind, Result};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
/// How far a request's time may be from the server's. For so long, whoever has seen a request can repeat it.
const LARGEST_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// A signature that left one of these out could be used for another server, time or action.
const MUST_BE_SIGNED: [&str; 3] = ["host", "x-amz-date", "x-amz-target"];
const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// The fields of an `Authorization` header.
pub(crate) struct Authorization<'a> {
    pub(crate) access_key: &'a str,
    /// `DATE/REGION/SERVICE/aws4_request`
    scope: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
}

impl<'a> Authorization<'a> {
    pub(crate) fn of(headers: &'a HeaderMap) -> Result<Self> {
        let Some(header) = headers.get(AUTHORIZATION) else {
            let cause = "this server has tokens, so a request must be signed: with a token's access_key as the \
                         access key, and the token as the secret";
            return Err(Kind::MissingAuthenticationToken.because(cause));
        };
        Self::parse(header.to_str().unwrap_or_default()).ok_or_else(|| {
            Kind::IncompleteSignature.because(format!(
                "the Authorization header is not `{ALGORITHM} Credential=..., SignedHeaders=..., Signature=...`"
            ))
        })
    }

    fn parse(header: &'a str) -> Option<Self> {
        let fields = header.strip_prefix(ALGORITHM)?.split(',');
        let field = |start: &str| fields.clone().find_map(|field| field.trim().strip_prefix(start));
        let (access_key, scope) = field("Credential=")?.split_once('/')?;
        Some(Self {
            access_key,
            scope,
            signed_headers: field("SignedHeaders=")?,
            signature: field("Signature=")?,
        })
    }

    pub(crate) fn region(&self) -> Option<&'a str> {
        self.scope.split('/').nth(1)
    }

    /// Checks that whoever has `secret` has signed this very request for SQS, at about this time.
    pub(crate) fn verify(
        &self,
        secret: &str,
        request: &Parts,
        body: &[u8],
        now: Timestamp,
    ) -> Result<()> {
        for name in MUST_BE_SIGNED {
            if !self.signed_headers.split(';').any(|signed| signed == name) {
                let cause = format!("the header {name} must be among the SignedHeaders");
                return Err(Kind::IncompleteSignature.because(cause));
            }
        }
        let time = canonical_value(&request.headers, "x-amz-date");
        check_time(&time, now)?;
        let is_for_this_day = time.split('T').next() == self.scope.split('/').next();
        if !is_for_this_day || !self.scope.ends_with("/sqs/aws4_request") {
            let cause =
                "the credential must be scoped to the day of x-amz-date, and to the service sqs";
            return Err(Kind::SignatureDoesNotMatch.because(cause));
        }

        let mut key = hmac::Key::new(hmac::HMAC_SHA256, format!("AWS4{secret}").as_bytes());
        for part in self.scope.split('/') {
            key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref());
        }
        let digest = sha256(self.canonical_request(request, body).as_bytes());
        let signed_text = format!("{ALGORITHM}\n{time}\n{}\n{digest}", self.scope);
        let expected = HEXLOWER.encode(hmac::sign(&key, signed_text.as_bytes()).as_ref());
        verify_slices_are_equal(expected.as_bytes(), self.signature.as_bytes()).map_err(|_| {
            Kind::SignatureDoesNotMatch.because(
                "the signature doesn't match; the secret must be the token that has this access_key, \
                 and a proxy must pass the Host header and the path on unchanged",
            )
        })
    }

    fn canonical_request(&self, request: &Parts, body: &[u8]) -> String {
        let path = utf8_percent_encode(request.uri.path(), ESCAPED_IN_PATH);
        let mut query = Vec::from_iter(request.uri.query().unwrap_or_default().split('&'));
        query.sort_unstable();
        let mut text = format!("{}\n{path}\n{}\n", request.method, query.join("&"));
        // A name counts once, so that a short list of names can't make a long text.
        let mut names = Vec::from_iter(self.signed_headers.split(';'));
        names.sort_unstable();
        names.dedup();
        for name in names.into_iter().filter(|name| !name.contains(char::is_uppercase)) {
            text.extend([name, ":", &canonical_value(&request.headers, name), "\n"]);
        }
        text.extend(["\n", self.signed_headers, "\n", &sha256(body)]);
        text
    }
}

/// All values of a header with commas between, and with one space for each run of spaces.
fn canonical_value(headers: &HeaderMap, name: &str) -> String {
    let mut values = Vec::new();
    for value in headers.get_all(name) {
        let text = String::from_utf8_lossy(value.as_bytes());
        values.push(Vec::from_iter(text.split_ascii_whitespace()).join(" "));
    }
    values.join(",")
}

fn check_time(text: &str, now: Timestamp) -> Result<()> {
    let signed_at = civil::DateTime::strptime("%Y%m%dT%H%M%SZ", text)
        .and_then(|time| Offset::UTC.to_timestamp(time))
        .map_err(|_| {
            Kind::IncompleteSignature.because("x-amz-date is not a time such as 20260131T120000Z")
        })?;
    if now.duration_since(signed_at).abs() > LARGEST_SKEW {
        return Err(Kind::RequestExpired.because(format!(
            "the request was signed at {signed_at}, and the server's time is {now:.0}; they may be 15 minutes apart"
        )));
    }
    Ok(())
}
