//! The HTTP sink draining a backlog into nginx, beside all that wrk gets out of that nginx.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::figures::{comparison_headings, comparison_row, headings, in_turns};
use crate::load::System;
use crate::plan::Plan;
use crate::process::Process;
use crate::socket::Socket;
use crate::systems::{Doggedly, QUEUE};

pub(super) const BACKLOG: usize = 200_000;
const CONNECTIONS: [usize; 2] = [32, 256];
const NGINX: &str = "daemon off; master_process off; pid pid; events {}
    http { access_log off; keepalive_requests 1000000000; client_body_temp_path .; fastcgi_temp_path .;
        proxy_temp_path .; scgi_temp_path .; uwsgi_temp_path .; server { listen 127.0.0.1:PORT; return 204; } }";

fn wrk(url: &str, connections: usize, seconds: u64) -> Result<f64> {
    let arguments = format!("--threads 1 --connections {connections} --duration {seconds} {url}");
    let report = String::from_utf8(
        std::process::Command::new("wrk").args(arguments.split(' ')).output()?.stdout,
    )?;
    let rate =
        report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok());
    rate.with_context(|| format!("wrk said {report}"))
}

async fn sink(program: &Path, url: &str, concurrency: usize) -> Result<f64> {
    drain(program, json!({ "url": url, "concurrency": concurrency })).await
}

/// Messages a second at which this sink drains a backlog.
pub(super) async fn drain(program: &Path, sink: Value) -> Result<f64> {
    let server = Doggedly::start(program, "").await?;
    server.fill(BACKLOG).await?;
    let (queue, began) = (server.client.queue(QUEUE), Instant::now());
    queue.set_policy(&json!({ "sink": sink })).await?;
    while queue.info().await?.counts.live() > 0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(BACKLOG as f64 / began.elapsed().as_secs_f64())
}

/// A running nginx, and its URL.
async fn nginx() -> Result<(Process, String)> {
    let nginx = Process::start("/usr/sbin/nginx", "-p . -c config -e stderr", NGINX)?;
    Socket::connect(nginx.port).await?;
    let url = format!("http://127.0.0.1:{}/", nginx.port);
    Ok((nginx, url))
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let (_nginx, url) = nginx().await?;
    headings(&["Requests a second", "wrk", "The HTTP sink", "Ratio"]);
    for connections in CONNECTIONS {
        let measure = async |&ours: &bool| {
            if ours {
                sink(&plan.doggedly, &url, connections).await
            } else {
                wrk(&url, connections, plan.seconds)
            }
        };
        let [theirs, ours] = in_turns(plan, &[false, true], measure).await?;
        println!("| {connections} connections | {theirs} | {ours} | {} |", ours.against(&theirs));
    }
    Ok(())
}

pub(super) async fn compare(plan: &Plan, other: &Path) -> Result<()> {
    let (_nginx, url) = nginx().await?;
    comparison_headings("Requests a second");
    for connections in CONNECTIONS {
        let measure = async |program: &Path| sink(program, &url, connections).await;
        comparison_row(plan, other, &format!("{connections} connections"), measure).await?;
    }
    Ok(())
}
