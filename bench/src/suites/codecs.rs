//! What encryption and compression cost.

use anyhow::Result;

use crate::Plan;
use crate::figures::{headings, in_turns};
use crate::load::{BATCHES, System};
use crate::systems::Doggedly;

const SETTINGS: [(&str, &str); 5] = [
    ("none", "none"),
    ("aes-gcm", "none"),
    ("chacha20-poly1305", "none"),
    ("none", "zstd"),
    ("aes-gcm", "zstd"),
];

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let key = tempfile::NamedTempFile::new()?;
    std::fs::write(&key, format!("{}=", "A".repeat(43)))?;
    let rates = in_turns(plan, &SETTINGS, async |(cipher, compression)| {
        let config = format!(
            "[storage]\ncipher = '{cipher}'\ncompression = '{compression}'\nkey_file = {:?}",
            key.path()
        );
        Doggedly::start(&config).await?.rate(BATCHES, plan.round()).await
    })
    .await?;
    headings(&["Cipher", "Compression", "Messages a second, in batches", "Ratio"]);
    for ((cipher, compression), rate) in SETTINGS.iter().zip(&rates) {
        println!("| {cipher} | {compression} | {rate} | {} |", rate.against(&rates[0]));
    }
    Ok(())
}
