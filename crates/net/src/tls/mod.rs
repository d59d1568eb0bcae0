//! TLS settings for connections to other servers.

mod handmade;
mod verifier;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, WantsVerifier, WantsVersions};

pub use self::verifier::{Names, Trusted, Verifier};

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

/// The one provider that is built in.
pub fn provider() -> Arc<CryptoProvider> {
    PROVIDER.clone()
}

/// Begins either side's settings.
pub fn builder<Side: ConfigSide>(
    begin: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    begin(provider()).with_safe_default_protocol_versions().expect("the provider has every version")
}

/// Settings for a client that trusts the machine's certificates, or those that `SSL_CERT_FILE` names.
pub fn client_config() -> ClientConfig {
    let verifier =
        Verifier { trusted: Some(Trusted::of_system()), names: Names::AsCurl, revoked: Vec::new() };
    builder(ClientConfig::builder_with_provider)
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth()
}
