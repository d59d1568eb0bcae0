//! A PostgreSQL of the caller's own. The outbox's example and the benchmark use this file too.

#![allow(
    dead_code,
    clippy::unwrap_used,
    reason = "each user needs a part of it, and it fails by panicking"
)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tokio_postgres::{Client, NoTls};

/// PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`.
const NOBODY: u32 = 65534;

/// A port on loopback that was free a moment ago. It is below the range from which the system picks, so
/// that nothing else takes it while its server restarts.
pub(crate) fn free_port() -> u16 {
    // Counting up, so that no two tests get the same one.
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..20_000).into());
    loop {
        let port = (10_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
        // It doesn't listen, or a process that another test is just starting would hold the port for a moment.
        let probe = tokio::net::TcpSocket::new_v4().unwrap();
        probe.set_reuseaddr(true).unwrap();
        if probe.bind(([127, 0, 0, 1], port).into()).is_ok() {
            return port;
        }
    }
}

/// Connects, once the server is there.
pub(crate) async fn connect(url: &str) -> Client {
    for _ in 0..6000 {
        if let Ok((client, connection)) = tokio_postgres::connect(url, NoTls).await {
            tokio::spawn(connection);
            return client;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("no database answers at {url}");
}

pub(crate) struct Postgres {
    pub(crate) port: u16,
    pub(crate) folder: tempfile::TempDir,
    server: Option<Child>,
    pooler: Option<Child>,
}

impl Postgres {
    /// A new cluster with the database `app`, owned by the role `app`, which has no special rights.
    pub(crate) async fn start() -> Self {
        let mut postgres = Self {
            port: free_port(),
            folder: tempfile::tempdir().unwrap(),
            server: None,
            pooler: None,
        };
        postgres.hand_over(postgres.folder.path());
        let made = postgres
            .program("initdb")
            .args(["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        fs::write(
            postgres.folder.path().join("data/pg_hba.conf"),
            "host all postgres all trust\nhost all all all scram-sha-256",
        )
        .unwrap();
        postgres.restart(&[]).await;
        let admin = connect(&postgres.admin_url("postgres")).await;
        admin.batch_execute("CREATE ROLE app LOGIN PASSWORD 'hunter2'").await.unwrap();
        admin.batch_execute("CREATE DATABASE app OWNER app").await.unwrap();
        postgres
    }

    /// A copy of its files, running beside it.
    pub(crate) async fn copy(&mut self) -> Self {
        self.stop();
        let mut copy = Self {
            port: free_port(),
            folder: tempfile::tempdir().unwrap(),
            server: None,
            pooler: None,
        };
        copy.hand_over(copy.folder.path());
        let mut cp = copy.program("/bin/cp");
        assert!(
            cp.arg("-a").arg(self.folder.path().join("data")).arg(".").status().unwrap().success()
        );
        copy.restart(&[]).await;
        self.restart(&[]).await;
        copy
    }

    /// A new cluster, and its URL: the direct one for `postgres`, or one through `pgbouncer`.
    pub(crate) async fn reached_by(way: &str) -> (Self, String) {
        let mut postgres = Self::start().await;
        let url = match way {
            "postgres" => postgres.url(),
            "pgbouncer" => postgres.pooled_url().await,
            _ => panic!("{way:?} is neither postgres nor pgbouncer"),
        };
        (postgres, url)
    }

    pub(crate) fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub(crate) fn url_at(port: u16) -> String {
        format!("postgres://app:hunter2@127.0.0.1:{port}/app")
    }

    pub(crate) fn admin_url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    /// Makes a file or folder the server's alone.
    pub(crate) fn hand_over(&self, path: &Path) {
        chown(path, geteuid().is_root().then_some(NOBODY), None).unwrap();
        fs::set_permissions(
            path,
            fs::Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 }),
        )
        .unwrap();
    }

    /// One of PostgreSQL's programs, or any other by its full path.
    pub(crate) fn program(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin"));
        let mut command = Command::new(versions.max().unwrap_or(PathBuf::new()).join(name));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path());
        command
    }

    /// What `pg_dump` gives with these options, as plain SQL.
    pub(crate) fn dump(&self, url: &str, options: &[&str]) -> String {
        let mut dump = self.program("pg_dump");
        dump.args(["--inserts", "--no-owner", "--no-privileges"]).args(options).arg(url);
        let output = dump.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let dump = String::from_utf8(output.stdout).unwrap();
        dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
    }

    /// Stops it as a crash would.
    pub(crate) fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    /// It doesn't sync unless `settings` say so: only its processes crash, and recovery would sync every file.
    pub(crate) async fn restart(&mut self, settings: &[&str]) {
        self.stop();
        let mut command = self.program("postgres");
        command
            .args(["-D", "data", "-h", "127.0.0.1", "-F", "-k", "", "-p", &self.port.to_string()])
            .args(["-c", "password_encryption=scram-sha-256"]) // The default only from version 14 on.
            .args(settings)
            .stderr(Stdio::null());
        self.server = Some(command.spawn().unwrap());
        connect(&self.admin_url("postgres")).await;
    }

    /// Starts PgBouncer in transaction mode with a pool of 2, and returns the URL that leads through it.
    pub(crate) async fn pooled_url(&mut self) -> String {
        let port = free_port();
        let config = format!(
            "[databases]\napp = host=127.0.0.1 port={} user=app password=hunter2\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_login_retry = 0\nserver_round_robin = 1",
            self.port
        );
        fs::write(self.folder.path().join("pgbouncer.ini"), config).unwrap();
        self.pooler = Some(
            self.program("/usr/sbin/pgbouncer")
                .arg("pgbouncer.ini")
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        connect(&Self::url_at(port)).await;
        Self::url_at(port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.pooler.iter_mut().for_each(|pooler| drop((pooler.kill(), pooler.wait())));
        self.stop();
    }
}
