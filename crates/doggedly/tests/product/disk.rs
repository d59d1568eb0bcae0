//! The embedded log on a real disk that fills up and fails.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

/// A small tmpfs, in namespaces of its own: so it needs no privilege, and can't outlast the test.
struct SmallDisk(Process);

impl SmallDisk {
    async fn mount(server: &Server) -> Self {
        fs::create_dir(server.path("data")).unwrap();
        let script = "mount -t tmpfs -o size=3m tmpfs data && touch mounted && exec sleep 600";
        let mut holder = Process::spawn(
            Command::new("unshare")
                .args(["--map-root-user", "--mount", "sh", "-c", script])
                .current_dir(server.path("")),
        );
        eventually("the mount", async || {
            server.path("mounted").exists() || holder.0.try_wait().unwrap().is_some()
        })
        .await;
        assert!(
            server.path("mounted").exists(),
            "this machine allows no mount; set SKIP_MOUNT=1 for scripts/test to leave this test out"
        );
        Self(holder)
    }

    async fn serve(&self, server: &mut Server) {
        let mut command = server.serve();
        command.arg("--data").arg(format!(
            "/proc/{}/root{}",
            self.0.0.id(),
            server.path("data").display()
        ));
        server.launch(command).await;
    }
}

#[tokio::test]
async fn a_real_full_disk_refuses_sends_and_is_drained_after_a_restart() {
    let mut server = Server::new("[queues.q]\nkeep_done_count = 10");
    let disk = SmallDisk::mount(&server).await;
    disk.serve(&mut server).await;
    let batch = json!({ "messages": vec![json!({ "body": "x".repeat(1000) }); 20] }).to_string();
    let mut stored = 0;
    let refusal = loop {
        let response =
            server.request("POST", "q/messages").body(batch.clone()).send().await.unwrap();
        if response.status() != 200 {
            break response;
        }
        stored += 20;
    };
    assert!(
        stored > 2000 && refusal.status() == 507 && refusal.headers().contains_key("retry-after")
    );

    disk.serve(&mut server).await;
    let mut drained = 0;
    eventually("the queue to be drained", async || {
        // A claim is refused if the claims before have used up the reserve, and compaction has not yet freed a block.
        let (status, reply) = server.raw("POST", "q/claim", r#"{"max": 1000}"#).await;
        if status == 507 {
            return false;
        }
        let claimed = serde_json::from_str::<serde_json::Value>(&reply).unwrap()["messages"].take();
        if !list(&claimed).is_empty() {
            server.settle("q", list(&claimed), "done").await;
        }
        drained += list(&claimed).len();
        list(&claimed).is_empty()
    })
    .await;
    assert_eq!(drained, stored);
    eventually("room", async || server.raw("GET", "/readyz", "").await.0 == 200).await;
    assert_eq!(server.raw("POST", "q/messages", batch).await.0, 200);
}

/// Its name begins as that of the test above does, since `SKIP_MOUNT` must leave both out.
#[tokio::test]
async fn a_real_full_disk_that_has_turned_read_only_is_verified_and_salvaged() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["kept"]).await;
    server.stop().await;
    let read_only = |arguments: &str| {
        let script = format!(
            "mount --bind data data && mount -o remount,bind,ro data && exec \"$0\" {arguments} --data data"
        );
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", &script])
            .arg(env!("CARGO_BIN_EXE_doggedly"))
            .current_dir(server.path(""));
        command
    };
    assert!(run(read_only("storage verify")).await.ok().starts_with("ok"));
    assert!(run(read_only("storage salvage")).await.ok().contains("kept 1 message of q"));
    run(read_only("serve --no-config --listen 127.0.0.1:0"))
        .await
        .fails(1, "Read-only file system");
}

#[tokio::test]
async fn after_a_failed_sync_nothing_is_acknowledged_until_a_restart() {
    let mut server = Server::with("").await;
    server.send_bodies("q", ["kept"]).await;
    let (pid, block) = (
        server.process.as_ref().unwrap().0.id().to_string(),
        server.path("data/000000000001.block"),
    );
    let mut strace = Command::new("strace");
    strace
        .args([
            "-f",
            "-e",
            "trace=fdatasync",
            "-e",
            "inject=fdatasync:error=EIO:when=1",
            "-p",
            &pid,
            "-P",
        ])
        .arg(block);
    let tracer = Process::spawn(strace.stderr(fs::File::create(server.path("trace")).unwrap()));
    eventually("strace", async || {
        fs::read_to_string(server.path("trace")).unwrap().contains("attached")
    })
    .await;

    let send = json!({ "messages": [{ "body": "in doubt", "dedup_key": "k" }] });
    server.refuses("POST", "q/messages", &send, 503, "restart").await;
    drop(tracer);
    server.refuses("POST", "q/messages", &send, 503, "restart").await;
    server.refuses("POST", "q/claim", "", 503, "unavailable").await;
    assert_eq!(
        (server.raw("GET", "/healthz", "").await.0, server.raw("GET", "/readyz", "").await.0),
        (200, 503)
    );
    server.start().await;
    server.post("q/messages", send).await;
    assert_eq!(server.drain("q").await, ["kept", "in doubt"]);
}
