//! TLS settings for connections to other servers.

mod crypto;
mod handmade;
mod verifier;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, WantsVerifier, WantsVersions};

use self::crypto::PROVIDER;
pub use self::verifier::{Names, Trusted, Verifier};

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
