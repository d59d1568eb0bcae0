//! A server of the example's own, on a free port and in a folder that goes with it.

use doggedly_client::Client;
use doggedly_server::{Config, Overrides, Server};

pub(crate) async fn with_server(
    config: &str,
    example: impl AsyncFnOnce(Client) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("doggedly.toml");
    std::fs::write(&file, format!("listen = '127.0.0.1:0'\ndata = 'data'\n{config}"))?;
    let server =
        Server::start(Config::load(&Overrides { config: Some(file), ..Overrides::default() })?)
            .await?;
    let result = example(Client::new(server.url())?).await;
    server.stop().await?;
    result
}
