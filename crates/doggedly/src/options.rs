//! Options that several commands share.

use clap::Args;
use doggedly_client::{Client, Error, Queue, Selection, Span, State, Timestamp, limits};

const SERVER_OF_MESSAGE: &str = "DOGGEDLY_MESSAGE_SERVER";
const TOKEN_OF_MESSAGE: &str = "DOGGEDLY_MESSAGE_TOKEN";

#[derive(Args)]
#[command(next_help_heading = "Options of every command that talks to a server")]
pub(crate) struct Remote {
    /// The server's URL, or those of a cluster's nodes with commas between
    #[arg(
        long,
        global = true,
        env = "DOGGEDLY_SERVER",
        default_value = "http://127.0.0.1:7733",
        value_name = "URL"
    )]
    server: String,
    /// A token, if the server has any
    #[arg(long, global = true, env = "DOGGEDLY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Remote {
    pub(crate) fn client(&self) -> Result<Client, Error> {
        let with_scheme = |url: &str| {
            if url.contains("://") { url.into() } else { format!("http://{}", url.trim()) }
        };
        let urls: Vec<String> = self.server.split(',').map(with_scheme).collect();
        let client = Client::new(&urls.join(","))?;
        match &self.token {
            Some(token) => client.with_token(token),
            None => Ok(client),
        }
    }

    /// Tells a command that `work` runs where its message is from. `DOGGEDLY_SERVER` is left alone, since the command may send to another server.
    pub(crate) fn pass_to(&self, command: &mut tokio::process::Command) {
        command.env(SERVER_OF_MESSAGE, &self.server);
        match &self.token {
            Some(token) => command.env(TOKEN_OF_MESSAGE, token),
            None => command.env_remove(TOKEN_OF_MESSAGE),
        };
    }

    /// The options of the `work` that holds this receipt, if that has started this process.
    pub(crate) fn of_holder(receipt: &str) -> Option<Self> {
        std::env::var("DOGGEDLY_MESSAGE_RECEIPT").ok().filter(|held| held == receipt)?;
        let server = std::env::var(SERVER_OF_MESSAGE).ok()?;
        Some(Self { server, token: std::env::var(TOKEN_OF_MESSAGE).ok(), json: false })
    }

    pub(crate) fn queue(&self, name: &str) -> Result<Queue, Error> {
        Ok(self.client()?.queue(name))
    }
}

#[derive(Args)]
pub(crate) struct Selector {
    /// Those in this state: scheduled, blocked, ready, leased, retrying, accepted, done, cancelled or dead; for a list also any
    #[arg(long, value_parser = state)]
    state: Option<WantedState>,
    /// Those of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = label)]
    r#type: Option<String>,
    /// Those in this lane
    #[arg(long, value_parser = lane)]
    lane: Option<String>,
    /// Those that have no lane
    #[arg(long, conflicts_with = "lane")]
    no_lane: bool,
    /// Those with this tag
    #[arg(long, value_parser = label)]
    tag: Option<String>,
    /// Those with this order key
    #[arg(long, value_name = "KEY", value_parser = label)]
    order_key: Option<String>,
    /// Those with this dedup key
    #[arg(long, value_name = "KEY", value_parser = label)]
    dedup_key: Option<String>,
    /// Those created before this time, or longer ago than this duration
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    before: Option<Timestamp>,
    /// Those created after this time, or within this duration
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    after: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WantedState {
    Any,
    Only(State),
}

fn state(text: &str) -> Result<WantedState, String> {
    if text.eq_ignore_ascii_case("any") {
        return Ok(WantedState::Any);
    }
    text.parse().map(WantedState::Only).map_err(|cause| format!("{cause}, any"))
}

impl Selector {
    pub(crate) fn is_of_any_state(&self) -> bool {
        self.state == Some(WantedState::Any)
    }
}

impl From<Selector> for Selection {
    fn from(selector: Selector) -> Self {
        let Selector { state, r#type, lane, no_lane, tag, order_key, dedup_key, before, after } =
            selector;
        let state = if let Some(WantedState::Only(state)) = state { Some(state) } else { None };
        // To the server, "no lane" is the lane whose name is empty.
        let lane = if no_lane { Some(String::new()) } else { lane };
        Self { state, r#type, lane, tag, order_key, dedup_key, before, after, ..Self::default() }
    }
}

/// Reads a type, a tag or a key. An empty value is refused, since it usually comes from a shell variable that was not set.
pub(crate) fn label(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it is empty; is a variable not set?") } else { Ok(text.into()) }
}

pub(crate) fn lane(text: &str) -> Result<String, String> {
    label(text).map_err(|cause| format!("{cause} For messages that have no lane, give --no-lane"))
}

const NOT_A_TIME: &str = "expected a time with its zone, such as 2030-01-31T12:00:00Z";

pub(crate) fn run_at(text: &str) -> Result<Timestamp, &'static str> {
    doggedly_wire::times::parse_run_at(text).map_err(|_| NOT_A_TIME)
}

pub(crate) fn expires_at(text: &str) -> Result<Timestamp, &'static str> {
    doggedly_wire::times::parse_expires_at(text).map_err(|_| NOT_A_TIME)
}

fn time_or_age(text: &str) -> Result<Timestamp, String> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    limits::check_for_months(text)?;
    // A bare number could be meant as a year or as Unix time, and would then select the wrong messages.
    let is_bare_number = text.parse::<f64>().is_ok();
    match text.parse::<Span>() {
        Ok(age) if !is_bare_number => Ok(Timestamp::now() - age.duration()),
        _ => Err("expected a time such as 2030-01-31T12:00:00Z, or a duration such as 2h".into()),
    }
}
