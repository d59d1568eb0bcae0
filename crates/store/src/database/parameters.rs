//! The parameters of a connection, gathered as libpq does: from a URL or from `name=value` pairs, then from a
//! service file, then from the environment.
//!
//! No error here quotes a value, since any of them may be a piece of a password that was not escaped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

/// Each parameter that has an effect, with the variable that gives its default.
const KNOWN: [(&str, &str); 37] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslaccept", ""),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// Parameters of libpq, Prisma and providers that mean nothing here. Text always travels as UTF-8.
const IGNORED: [&str; 17] = [
    "client_encoding",
    "connection_limit",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "max_protocol_version",
    "min_protocol_version",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "socket_timeout",
    "sslcompression",
    "sslpassword",
    "statement_cache_size",
    "supa",
];

#[derive(Clone, Default)]
pub(super) struct Parameters {
    values: BTreeMap<String, String>,
}

/// A file in the user's home folder.
pub(super) fn in_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Parameters {
    pub(super) fn gather(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mut parameters = Self::default();
        match text.split_once("://") {
            Some((scheme, rest))
                if ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) =>
            {
                parameters.read_url(rest)?;
            }
            _ if begins_with_pair(text) => parameters.read_pairs(text)?,
            _ => return Err("not a URL such as postgres://user:password@host/database".into()),
        }
        if let Some(service) =
            parameters.values.get("service").cloned().or_else(|| variable("PGSERVICE"))
        {
            for (name, value) in read_service(&service)?.values {
                parameters.values.entry(name).or_insert(value);
            }
        }
        for (name, default_from) in KNOWN.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = variable(default_from) {
                parameters.values.entry(name.to_string()).or_insert(value);
            }
        }
        Ok(parameters)
    }

    /// A parameter that is empty counts as one that is not given.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of a parameter that is one of these words, of which the first is its default.
    pub(super) fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str, String> {
        let Some(value) = self.get(name) else { return Ok(words[0]) };
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(value));
        word.copied().ok_or_else(|| format!("{name} is none of {}", words.join(", ")))
    }

    /// The value of a parameter that is a number. A number that is zero or less counts as not given.
    pub(super) fn positive(&self, name: &str) -> Result<Option<u32>, String> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number: i32 =
            value.trim().parse().map_err(|_| format!("{name} is not a whole number"))?;
        Ok(u32::try_from(number).ok().filter(|&number| number > 0))
    }

    /// The items of a parameter that has one for each host.
    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        if (name == "ssl" && value == "true") || (name == "requiressl" && value == "1") {
            self.values.insert("sslmode".into(), "require".into());
        } else if KNOWN.iter().any(|(known, _)| *known == name) {
            self.values.insert(name.into(), value);
        } else if !IGNORED.contains(&name) {
            let may_be_password = self.values.contains_key("password")
                && !name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            let shown = if may_be_password { "one".into() } else { format!("{name:?}") };
            return Err(format!("of its parameters, {shown} is not known to libpq; leave it out"));
        }
        Ok(())
    }

    /// Reads what follows `postgres://`. A parameter of the query replaces what the other parts give.
    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let (credentials, rest) = split_credentials(url);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        // What follows a bare `@` in a password would be taken for the host, and so show in errors.
        if authority.contains('@') || (!credentials.is_empty() && database.contains('@')) {
            return Err("the URL has more than one @; write one in a password as %40".into());
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_port).unzip();
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ];
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            self.set(name, decoded(name, value)?)?;
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) =
                pair.split_once('=').ok_or("a parameter has no =; write an & in a value as %26")?;
            self.set(&decoded("a parameter's name", name)?, decoded("a parameter", value)?)?;
        }
        Ok(())
    }

    /// Reads `host=db password='a b'`. A backslash takes the next character as it is.
    fn read_pairs(&mut self, text: &str) -> Result<(), String> {
        let mut rest = text;
        while !rest.is_empty() {
            let (name, after) = match rest.split_once('=') {
                Some(pair) if begins_with_pair(rest) => pair,
                _ => {
                    return Err(
                        "a parameter has no =; put a value that has a space in single quotes"
                            .into(),
                    );
                }
            };
            let mut letters = after.trim_start().chars();
            let is_quoted = letters.as_str().starts_with('\'');
            if is_quoted {
                letters.next();
            }
            let mut value = String::new();
            loop {
                match letters.next() {
                    Some('\\') => value.extend(letters.next()),
                    Some('\'') if is_quoted => break,
                    Some(letter) if is_quoted || !letter.is_whitespace() => value.push(letter),
                    None if is_quoted => return Err("a value's quote is not closed".into()),
                    _ => break,
                }
            }
            self.set(name.trim(), value)?;
            rest = letters.as_str().trim_start();
        }
        Ok(())
    }
}

fn begins_with_pair(text: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    text.split_once('=').is_some_and(|(name, _)| is_name(name.trim_end()))
}

/// Splits `user:password@` off the front. A password may have a bare `?` or `/`, and a query a bare `@`.
fn split_credentials(url: &str) -> (&str, &str) {
    let Some((before, after)) = url.split_once('@') else { return ("", url) };
    let first_part = before.split(['/', '?']).next().unwrap_or_default();
    let is_host = |part: &str| split_port(part).1.bytes().all(|byte| byte.is_ascii_digit());
    let is_in_query = before.split_once('?').is_some_and(|(_, query)| query.contains('='));
    if (before.contains('/') || is_in_query) && first_part.split(',').all(is_host) {
        ("", url)
    } else {
        (before, after)
    }
}

/// Splits `host:port` or `[address]:port`.
fn split_port(part: &str) -> (&str, &str) {
    match part.strip_prefix('[').and_then(|part| part.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => part.split_once(':').unwrap_or((part, "")),
    }
}

fn decoded(what: &str, text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(format!("{what} is not UTF-8 once it is decoded; write a % in it as %25")),
    }
}

/// The parameters of a service, from the first service file that has it.
fn read_service(service: &str) -> Result<Parameters, String> {
    let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
    let system = PathBuf::from(variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into()));
    for path in own.into_iter().chain([system.join("pg_service.conf")]) {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        if !lines.any(|line| line == format!("[{service}]")) {
            continue;
        }
        let mut parameters = Parameters::default();
        for line in lines.take_while(|line| !line.starts_with('[')) {
            if !line.is_empty() && !line.starts_with('#') {
                let set = match line.split_once('=') {
                    Some((name, value)) => parameters.set(name.trim(), value.trim().into()),
                    None => Err("a line has no =".into()),
                };
                set.map_err(|cause| format!("{}: [{service}]: {cause}", path.display()))?;
            }
        }
        return Ok(parameters);
    }
    Err(format!("no service file has [{service}]; name the one that does in PGSERVICEFILE"))
}
