//! The embedded log's syncs hang, while senders give up on their requests and try again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use reqwest::Method;
use tokio::time::{sleep, sleep_until, timeout};

use super::api::{Answer, Api, PATIENCE, answer, send_request};
use super::figure::Figure;
use super::probe::timed;
use super::setup::Setup;
use crate::systems::{Doggedly, QUEUE};

/// A link to the file with which the tests make syncs hang.
const SHIM: &str = include_str!("hang_syncs.c");
const HANG: Duration = Duration::from_secs(30);
const READINESS_INTERVAL: Duration = Duration::from_millis(100);

struct Senders {
    name: &'static str,
    count: usize,
    request: Bytes,
    give_up_after: Duration,
}

fn compile_shim(folder: &Path) -> Result<PathBuf> {
    fs::write(folder.join("shim.c"), SHIM)?;
    let compiled = Command::new("cc")
        .args(["-shared", "-fPIC", "-o", "shim.so", "shim.c"])
        .current_dir(folder)
        .status()
        .context("cc can't be started")?;
    ensure!(compiled.success(), "cc could not compile hang_syncs.c");
    Ok(folder.join("shim.so"))
}

/// Begins a request each time that `give_up_after` has passed, for as long as the disk hangs.
async fn keep_trying(api: &Api, senders: &Senders, began: Instant) -> Result<()> {
    let mut next = began + senders.give_up_after.mul_f64(fastrand::f64());
    while next.max(Instant::now()) < began + HANG {
        sleep_until(next.into()).await;
        next = Instant::now() + senders.give_up_after;
        let request = api
            .request(Method::POST, &format!("{QUEUE}/messages"))
            .body(senders.request.clone())
            .timeout(senders.give_up_after);
        if let Answer::Taken(_) = answer(request).await? {
            bail!("a send was acknowledged: either it was not synced, or the shim missed the sync");
        }
    }
    Ok(())
}

/// How long it takes until `/readyz` says 503. Silence is not that.
async fn until_not_ready(api: &Api, began: Instant) -> Result<Option<Duration>> {
    while began.elapsed() < HANG {
        let request =
            api.request(Method::GET, "/readyz").timeout(HANG.saturating_sub(began.elapsed()));
        if let Answer::Unavailable = answer(request).await? {
            return Ok(Some(began.elapsed()));
        }
        sleep(READINESS_INTERVAL).await;
    }
    Ok(None)
}

async fn recover(api: &Api) -> Result<()> {
    while !api.is_ready().await? {
        sleep(READINESS_INTERVAL).await;
    }
    api.send(QUEUE, 1).await
}

async fn measure(setup: Setup<'_>, senders: Senders) -> Result<[Figure; 3]> {
    let folder = tempfile::tempdir()?;
    let shim = compile_shim(folder.path())?;
    let flag = folder.path().join("hang");
    let variables = [("LD_PRELOAD", shim.as_path()), ("HANG_SYNCS_WHILE", flag.as_path())];
    let server = Doggedly::start_with(setup.program, "", &variables).await?;
    let api = Api::unpooled(&server)?;
    api.send(QUEUE, 1).await?;
    let memory_before = server.process.memory()?;

    fs::write(&flag, "")?;
    let began = Instant::now();
    let sending = try_join_all((0..senders.count).map(|_| keep_trying(&api, &senders, began)));
    let (_, not_ready_after) = tokio::try_join!(sending, until_not_ready(&api, began))?;
    let growth = server.process.peak_memory()? - memory_before;

    fs::remove_file(&flag)?;
    let recovered_after = timeout(PATIENCE, timed(recover(&api))).await.ok().transpose()?;
    let name = format!("{} senders of {}", senders.count, senders.name);
    Ok([
        Figure::new(format!("{name}: peak growth of memory in {HANG:?}, MB"), growth / 1e6),
        Figure::seconds("… seconds until `/readyz` is 503", not_ready_after),
        Figure::seconds(
            "… seconds, once syncs work, until it is ready and takes a send",
            recovered_after,
        ),
    ])
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let large = Senders {
        name: "8 MB",
        count: setup.count(10),
        request: send_request(8, 1_000_000),
        give_up_after: Duration::from_millis(1500),
    };
    // Just under the size from which the server refuses a request when memory is short.
    let small = Senders {
        name: "15 KB",
        count: setup.count(2000),
        request: send_request(1, 15_000),
        give_up_after: Duration::from_secs(1),
    };
    let mut figures = Vec::new();
    for senders in [large, small] {
        figures.extend(measure(setup, senders).await?);
    }
    Ok(figures)
}
