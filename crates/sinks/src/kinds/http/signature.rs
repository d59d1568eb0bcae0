//! Signatures by the Standard Webhooks specification.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::values::Secret;

/// The key in a signing secret, which is `whsec_` and then base64.
pub(super) fn key(secret: &Secret) -> Result<hmac::Key, &'static str> {
    match STANDARD.decode(secret.0.strip_prefix("whsec_").unwrap_or(&secret.0)) {
        Ok(key) if !key.is_empty() => Ok(hmac::Key::new(hmac::HMAC_SHA256, &key)),
        _ => Err(
            "a secret is whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)",
        ),
    }
}

/// The value of `webhook-signature`: one signature for each secret, so that secrets can rotate.
pub(super) fn sign<'a>(
    keys: impl Iterator<Item = &'a hmac::Key>,
    id: &str,
    timestamp: i64,
    body: &[u8],
) -> String {
    let signatures = keys.map(|key| {
        let mut context = hmac::Context::with_key(key);
        context.update(format!("{id}.{timestamp}.").as_bytes());
        context.update(body);
        format!("v1,{}", STANDARD.encode(context.sign()))
    });
    signatures.collect::<Vec<_>>().join(" ")
}
