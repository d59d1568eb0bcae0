//! Where `psql` connects with a string and an environment, so does Doggedly: as the same user, to the same
//! database, and as encrypted. The server's own log of connections is the judge.

use std::fs;
use std::process::Command;

use crate::harness::*;

/// Makes certificates as people do. Those of the servers are for `localhost`.
const CERTIFICATES: &str = "set -e
    key='-newkey rsa:2048 -nodes'
    openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.crt
    openssl req -x509 $key -subj /CN=other -keyout other.key -out other.crt
    openssl req -x509 $key -subj /CN=localhost -keyout self.key -out self.crt
    openssl req -x509 $key -subj /CN=server -keyout signed.key -out signed.crt -CA ca.crt -CAkey ca.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    openssl req -new $key -subj /CN=localhost -keyout old.key | openssl x509 -req -CA ca.crt -CAkey ca.key -out old.crt
    openssl req -new $key -subj /CN=certified -keyout me.key | openssl x509 -req -CA ca.crt -CAkey ca.key -out me.crt
    openssl req -x509 $key -subj /CN=team -keyout team.key -out team.crt -CA ca.crt -CAkey ca.key \
        -addext 'nameConstraints=critical,permitted;DNS:team.example'
    openssl req -x509 $key -subj /CN=db.other.example -keyout outside.key -out outside.crt -CA team.crt -CAkey team.key \
        -addext basicConstraints=CA:FALSE
    cat team.crt >> outside.crt
    printf '%s\n' [ca] default_ca=c [c] database=index crlnumber=number default_md=sha256 default_crl_days=1 > ca.conf
    touch index; echo 01 > number
    ca='openssl ca -config ca.conf -cert ca.crt -keyfile ca.key'
    $ca -gencrl -out empty.crl
    $ca -gencrl -out expired.crl -crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z
    openssl ca -config ca.conf -cert other.crt -keyfile other.key -gencrl -out other.crl
    $ca -revoke signed.crt; $ca -gencrl -out revoked.crl";

const ROLES: &str = "CREATE ROLE tls_only LOGIN SUPERUSER; CREATE ROLE plain_only LOGIN SUPERUSER;
    CREATE ROLE certified LOGIN SUPERUSER; CREATE ROLE odd LOGIN SUPERUSER PASSWORD 'p@ss:w/rd?'";

const ACCESS: &str = "local all all trust
    host all postgres all trust
    hostssl all tls_only all trust
    hostnossl all plain_only all trust
    hostssl all certified all cert
    host all app,odd all scram-sha-256";

/// Each line is: what both do | variables | the string. `$URL` has a login and no query.
const WITHOUT_TLS: &str = "
    plain | | $URL
    plain | | postgresql://app:hunter2@localhost:$PORT
    plain | | host=127.0.0.1 port = $PORT user=app password='hunter2' dbname=other
    plain | | postgres://odd:p%40ss%3Aw%2Frd%3F@127.0.0.1:$PORT/app
    plain | | postgres://127.0.0.1:$PORT/app?user=odd&password=p@ss:w/rd?
    plain | | $URL?dbname=other
    plain | | postgres://app:hunter2@127.0.0.1:$CLOSED/app?port=$PORT
    fails | | $URL?port=$CLOSED
    fails | | $URL?host=/no/such/folder
    plain | | postgres://app:hunter2@127.0.0.1:$SILENT,127.0.0.1:$PORT/app?connect_timeout=4
    plain | | postgres://app:hunter2@127.0.0.1:$CLOSED,127.0.0.1:$PORT/app
    plain | | postgres://app:hunter2@unknown.invalid:$PORT/app?hostaddr=127.0.0.1
    plain | | $URL?target_session_attrs=primary&keepalives_count=3&client_encoding=utf8
    plain | | $URL?target_session_attrs=prefer-standby
    fails | | $URL?target_session_attrs=standby
    plain | | $URL?options=-c%20work_mem%3D8MB
    fails | | $URL?sslmode=require
    fails | | $URL?ssl=true
    fails | | $URL?channel_binding=require
    fails | | $URL?sslmodes=require
    plain | | postgres://app@/app?host=$SOCKETS&port=$PORT&sslmode=require
    fails | PGSSLMODE=require | $URL
    fails | PGSSLMODE=prefer | $URL?requiressl=1
    plain | | postgres://app@/app?host=$SOCKETS&port=$PORT&sslmode=verify-ca
    plain | PGSSLMODE=require | $URL?sslmode=disable
    fails | | postgres://app@127.0.0.1:$PORT/app
    plain | PGPASSWORD=hunter2 | postgres://app@127.0.0.1:$PORT/app
    plain | PGPASSWORD=wrong | $URL
    plain | PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=app PGPASSWORD=hunter2 PGDATABASE=other | postgres://
    plain | PGPASSFILE=home/.pgpass | postgres://odd@127.0.0.1:$PORT/app
    plain | HOME=home | postgres://odd@127.0.0.1:$PORT/app
    fails | PGPASSFILE=readable.pgpass | postgres://odd@127.0.0.1:$PORT/app
    plain | PGSERVICEFILE=services | service=orders
    plain | PGSERVICEFILE=services PGSERVICE=orders | postgres:///app
    fails | PGSERVICEFILE=services | service=unknown";

const SIGNED_BY_AN_AUTHORITY: &str = "
    tls   | | $URL
    plain | | $URL?sslmode=disable
    plain | | $URL?sslmode=allow
    tls   | | $URL?sslmode=require&channel_binding=require
    tls   | | $URL?ssl=true
    tls   | | postgres://tls_only@localhost:$PORT/app?sslmode=allow
    plain | | postgres://plain_only@localhost:$PORT/app
    fails | | postgres://plain_only@localhost:$PORT/app?sslmode=require
    fails | | $URL?sslmode=verify-ca
    fails | SSL_CERT_FILE=ca.crt | $URL?sslmode=verify-ca
    tls   | | $URL?sslmode=verify-ca&sslrootcert=ca.crt
    fails | | $URL?sslmode=verify-ca&sslrootcert=other.crt
    fails | | $URL?sslmode=require&sslrootcert=other.crt
    fails | | $URL?sslmode=verify-full&sslrootcert=ca.crt
    tls   | | $BY_NAME?sslmode=verify-full&sslrootcert=ca.crt
    tls   | | $BY_NAME?sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1
    tls   | PGSSLMODE=verify-full PGSSLROOTCERT=ca.crt | $BY_NAME
    tls   | | $URL?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=empty.crl
    fails | | $URL?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=revoked.crl
    fails | | $URL?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=expired.crl
    fails | | $URL?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=other.crl
    tls   | HOME=home | $BY_NAME?sslmode=verify-full
    tls   | | $URL?sslmode=require&ssl_max_protocol_version=TLSv1.2
    tls   | | postgres://certified@localhost:$PORT/app?sslcert=me.crt&sslkey=me.key
    fails | | postgres://certified@localhost:$PORT/app";

const SELF_SIGNED: &str = "
    tls   | | $URL?sslmode=require
    tls   | | $BY_NAME?sslmode=verify-full&sslrootcert=self.crt
    tls   | | $URL?sslmode=verify-ca&sslrootcert=self.crt
    fails | | $URL?sslmode=verify-full&sslrootcert=self.crt
    fails | | $BY_NAME?sslmode=verify-full&sslrootcert=ca.crt";

const OF_VERSION_1: &str = "
    tls   | | $URL
    tls   | | $URL?sslmode=require
    tls   | | $URL?sslmode=require&ssl_max_protocol_version=TLSv1.2
    tls   | | $BY_NAME?sslmode=verify-full&sslrootcert=ca.crt
    fails | | $URL?sslmode=verify-full&sslrootcert=ca.crt
    fails | | $BY_NAME?sslmode=verify-ca&sslrootcert=other.crt";

const BEYOND_ITS_AUTHORITYS_NAMES: &str = "
    tls   | | $URL?sslmode=require
    fails | | postgres://app:hunter2@db.other.example:$PORT/app?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=ca.crt";

struct Bench {
    postgres: Postgres,
    client: Server,
    /// It takes connections and says nothing.
    silent: std::net::TcpListener,
    tries: usize,
}

impl Bench {
    async fn new() -> Self {
        let (postgres, client) = (Postgres::start().await, Server::new(""));
        let admin = connect(&postgres.admin_url("postgres")).await;
        admin.batch_execute(ROLES).await.unwrap();
        admin.batch_execute("CREATE DATABASE other OWNER app").await.unwrap();
        let files = format!(
            "{CERTIFICATES}
            mkdir -p home/.postgresql; cp ca.crt home/.postgresql/root.crt
            printf '%s\\n' '# a comment' 'elsewhere:*:*:*:wrong' '127.0.0.1:{port}:*:odd:p@ss\\:w/rd?' > home/.pgpass
            cp home/.pgpass readable.pgpass; chmod 644 readable.pgpass; chmod 600 home/.pgpass
            printf '%s\\n' [orders] host=127.0.0.1 port={port} user=app password=hunter2 dbname=other > services",
            port = postgres.port
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &files]).current_dir(client.path(""));
        run(shell).await.ok();
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        Self { postgres, client, silent, tries: 0 }
    }

    /// Restarts the database with this certificate, or without TLS.
    async fn serve(&mut self, certificate: Option<&str>) {
        let folder = self.postgres.folder.path().to_path_buf();
        let mut settings = vec![format!("unix_socket_directories={}", folder.display())];
        settings.extend(
            ["logging_collector=on", "log_filename=all", "log_connections=on"].map(String::from),
        );
        let mut access = ACCESS.to_string();
        match certificate {
            Some(name) => {
                let files = [
                    ("cert", format!("{name}.crt")),
                    ("key", format!("{name}.key")),
                    ("ca", "ca.crt".into()),
                ];
                for (kind, file) in files {
                    let copy = folder.join(&file);
                    fs::copy(self.client.path(&file), &copy).unwrap();
                    self.postgres.hand_over(&copy);
                    settings.push(format!("ssl_{kind}_file={}", copy.display()));
                }
                settings.push("ssl=on".into());
            }
            None => access = access.replace("hostssl", "# hostssl"),
        }
        fs::write(folder.join("data/pg_hba.conf"), access).unwrap();
        let arguments: Vec<&str> = settings.iter().flat_map(|setting| ["-c", setting]).collect();
        self.postgres.restart(&arguments).await;
    }

    fn fill(&self, text: &str) -> String {
        text.replace("$URL", "postgres://app:hunter2@127.0.0.1:$PORT/app")
            .replace("$BY_NAME", "postgres://app:hunter2@localhost:$PORT/app")
            .replace("$PORT", &self.postgres.port.to_string())
            .replace("$CLOSED", &free_port().to_string())
            .replace("$SILENT", &self.silent.local_addr().unwrap().port().to_string())
            .replace("$SOCKETS", &self.postgres.folder.path().display().to_string())
    }

    /// How a command's last connection shows in the server's log, or else the command's error.
    async fn connection_of(
        &mut self,
        mut command: Command,
        variables: &str,
    ) -> Result<String, String> {
        self.tries += 1;
        let name = format!("try-{}-end", self.tries);
        command.env("PGAPPNAME", &name);
        command.envs(
            self.fill(variables).split_whitespace().map(|pair| pair.split_once('=').unwrap()),
        );
        let ran = run(command).await;
        if ran.code != 0 {
            return Err(ran.err);
        }
        let log = self.postgres.folder.path().join("data/log/all");
        let line = until("the connection in the log", async || {
            fs::read_to_string(&log)
                .ok()?
                .lines()
                .rfind(|line| line.contains(&name))
                .map(String::from)
        })
        .await;
        let login = line.split_once("user=").unwrap().1.split_once(" application_name").unwrap().0;
        Ok(format!("{} user={login}", if line.contains("SSL enabled") { "tls" } else { "plain" }))
    }

    async fn psql(&mut self, variables: &str, string: &str) -> Result<String, String> {
        let mut psql = Command::new(self.postgres.program("psql").get_program());
        psql.args(["-Xwc", "SELECT", &self.fill(string)]).current_dir(self.client.path(""));
        psql.env_clear().env("HOME", self.client.path(""));
        self.connection_of(psql, variables).await
    }

    async fn doggedly(&mut self, variables: &str, string: &str) -> Result<String, String> {
        fs::write(self.client.path("empty.toml"), "").unwrap();
        let check = self.client.command(&[
            "check",
            "--config",
            "empty.toml",
            "--store",
            &self.fill(string),
        ]);
        self.connection_of(check, variables).await
    }

    async fn agree(&mut self, table: &str) {
        for line in table.lines().skip(1) {
            let [expected, variables, string] =
                line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            else {
                panic!("{line}");
            };
            let (theirs, ours) =
                (self.psql(variables, string).await, self.doggedly(variables, string).await);
            assert!(
                theirs.as_deref().unwrap_or("fails").starts_with(expected),
                "{line}: psql: {theirs:?}"
            );
            assert_eq!(ours.as_ref().ok(), theirs.as_ref().ok(), "{line}: {ours:?}");
            assert!(!ours.is_err_and(|error| error.contains("hunter2")), "{line}");
        }
    }
}

#[tokio::test]
async fn hosts_logins_and_variables_are_read_as_psql_reads_them() {
    let mut bench = Bench::new().await;
    bench.serve(None).await;
    bench.agree(WITHOUT_TLS).await;
}

#[tokio::test]
async fn certificates_are_checked_as_psql_checks_them() {
    let mut bench = Bench::new().await;
    for (certificate, table) in [
        ("signed", SIGNED_BY_AN_AUTHORITY),
        ("self", SELF_SIGNED),
        ("old", OF_VERSION_1),
        ("outside", BEYOND_ITS_AUTHORITYS_NAMES),
    ] {
        bench.serve(Some(certificate)).await;
        bench.agree(table).await;
    }
}

#[tokio::test]
async fn it_differs_from_psql_where_the_manual_says() {
    let mut bench = Bench::new().await;
    bench.serve(Some("signed")).await;
    let only_we_connect = [
        (
            "",
            "$URL?schema=public&connection_limit=5&pgbouncer=true&socket_timeout=5&statement_cache_size=0",
        ),
        ("", "$BY_NAME?sslaccept=strict&sslcert=ca.crt"),
        ("SSL_CERT_FILE=ca.crt", "$BY_NAME?sslmode=verify-full"),
    ];
    for (variables, string) in only_we_connect {
        assert!(bench.psql(variables, string).await.is_err(), "{string}");
        assert_eq!(
            bench.doggedly(variables, string).await.as_deref(),
            Ok("tls user=app database=app")
        );
    }
    let only_psql_connects = [
        ("PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=postgres", "app", "not a URL"),
        ("", "$URL?sslmode=require&sslrootcert=mistyped.crt", "mistyped.crt"),
    ];
    for (variables, string, words) in only_psql_connects {
        assert!(bench.psql(variables, string).await.is_ok(), "{string}");
        assert!(bench.doggedly(variables, string).await.unwrap_err().contains(words), "{string}");
    }
    assert!(bench.doggedly("", "$BY_NAME?sslaccept=strict&sslcert=other.crt").await.is_err());
}

#[tokio::test]
async fn a_relative_certificate_is_found_beside_the_config_file_and_no_password_shows() {
    let mut bench = Bench::new().await;
    bench.serve(Some("signed")).await;
    let client = &bench.client;
    let store = bench.fill("$BY_NAME?sslmode=verify-full&sslrootcert=root.crt");
    fs::write(client.path("home/.postgresql/doggedly.toml"), format!("store = '{store}'")).unwrap();
    client.cli(&["check", "--config", "home/.postgresql/doggedly.toml"]).await.ok();

    for string in [
        "postgres://127.0.0.1:$CLOSED/app?user=me@example&password=hunter2",
        "postgres://127.0.0.1:$CLOSED/app?password=hunter2@hunter2",
        "postgres://app:x@hunter2@127.0.0.1:$CLOSED/app",
        "postgres://app:x/hunter2@127.0.0.1:$CLOSED/app",
        "host=127.0.0.1 port=$CLOSED password=x hunter2",
    ] {
        let error = bench.doggedly("", string).await.unwrap_err();
        assert!(!error.contains("hunter2"), "{string}: {error}");
    }
}
