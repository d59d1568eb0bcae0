//! What encryption and compression cost.

use std::path::Path;

use anyhow::Result;

use crate::figures::{comparison_headings, comparison_row, headings, in_turns};
use crate::load::{BATCHES, System};
use crate::plan::Plan;
use crate::systems::Doggedly;

const SETTINGS: [(&str, &str); 5] = [
    ("none", "none"),
    ("aes-gcm", "none"),
    ("chacha20-poly1305", "none"),
    ("none", "zstd"),
    ("aes-gcm", "zstd"),
];

async fn rate(plan: &Plan, program: &Path, cipher: &str, compression: &str) -> Result<f64> {
    let key = tempfile::NamedTempFile::new()?;
    std::fs::write(&key, format!("{}=", "A".repeat(43)))?;
    let mut config = format!("[storage]\ncipher = '{cipher}'\ncompression = '{compression}'");
    if cipher != "none" {
        config += &format!("\nkey_file = {:?}", key.path());
    }
    Doggedly::start(program, &config).await?.rate(BATCHES, plan.round()).await
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let rates = in_turns(plan, &SETTINGS, async |(cipher, compression)| {
        rate(plan, &plan.doggedly, cipher, compression).await
    })
    .await?;
    headings(&["Cipher", "Compression", "Messages a second, in batches", "Ratio"]);
    for ((cipher, compression), rate) in SETTINGS.iter().zip(&rates) {
        println!("| {cipher} | {compression} | {rate} | {} |", rate.against(&rates[0]));
    }
    Ok(())
}

pub(super) async fn compare(plan: &Plan, other: &Path) -> Result<()> {
    comparison_headings("Messages a second, in batches");
    for (cipher, compression) in SETTINGS {
        let name = format!("Cipher {cipher}, compression {compression}");
        let measure = async |program: &Path| rate(plan, program, cipher, compression).await;
        comparison_row(plan, other, &name, measure).await?;
    }
    Ok(())
}
