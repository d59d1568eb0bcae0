//! A subscription's filter, checked.

use doggedly_wire as wire;
use doggedly_wire::limits::{FILTER_BYTES, check_headers, check_label};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::Message;

/// No label or header has a NUL, so `*` is the only wildcard.
type Pattern = WildMatchPattern<'*', '\0'>;

/// Which messages a subscriber gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "wire::Filter", into = "wire::Filter")]
pub struct Filter {
    written: wire::Filter,
    /// All must hold. Those that tell most messages apart come first.
    conditions: Vec<Condition>,
}

/// One field of a message must have one of some values.
#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub(super) field: Field,
    pub(super) values: Vec<String>,
    pub(super) patterns: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Lane,
    Tag,
    /// By its name in lower case.
    Header(String),
    Type,
}

impl Field {
    /// A lane, a tag or a type that is missing is an empty one. A header that is missing has no value.
    pub(super) fn of<'a>(&self, message: &'a Message) -> Option<&'a str> {
        match self {
            Self::Lane => Some(&message.metadata.lane),
            Self::Tag => Some(message.content.tag.as_deref().unwrap_or_default()),
            Self::Type => Some(message.metadata.message_type.as_deref().unwrap_or_default()),
            Self::Header(wanted) => {
                let mut headers = message.content.headers.iter();
                let (_, value) = headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
                Some(value)
            }
        }
    }
}

impl Condition {
    fn new(field: Field, entries: &[String]) -> Self {
        let (patterns, mut values): (Vec<String>, Vec<String>) =
            entries.iter().cloned().partition(|entry| entry.contains('*'));
        values.sort_unstable();
        values.dedup();
        Self { field, values, patterns: patterns.iter().map(|text| Pattern::new(text)).collect() }
    }

    fn holds_for(&self, message: &Message) -> bool {
        let Some(text) = self.field.of(message) else { return false };
        self.values.binary_search_by(|value| value.as_str().cmp(text)).is_ok()
            || self.patterns.iter().any(|pattern| pattern.matches(text))
    }
}

impl Filter {
    /// As the API or the config file gave it.
    pub fn written(&self) -> &wire::Filter {
        &self.written
    }

    /// The same, as JSON.
    pub fn json(&self) -> String {
        serde_json::to_string(&self.written).expect("a filter is JSON")
    }

    pub(super) fn matches(&self, message: &Message) -> bool {
        self.conditions.iter().all(|condition| condition.holds_for(message))
    }

    /// The first condition that has no wildcard, by whose values the filter can be looked up.
    pub(super) fn exact_condition(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.patterns.is_empty())
    }
}

impl TryFrom<wire::Filter> for Filter {
    /// It starts with the field's name.
    type Error = String;

    fn try_from(written: wire::Filter) -> Result<Self, String> {
        let mut conditions = Vec::new();
        for (name, field, entries) in [
            ("lanes", Field::Lane, &written.lanes),
            ("tags", Field::Tag, &written.tags),
            ("types", Field::Type, &written.types),
        ] {
            let Some(entries) = entries else { continue };
            if entries.is_empty() {
                return Err(format!("{name}: give at least one, or leave it out for all"));
            }
            for entry in entries {
                check_label(name, entry)?;
            }
            conditions.push(Condition::new(field, entries));
        }
        let headers = written.headers.iter().flatten();
        check_headers(headers.clone().map(|(name, value)| (name.as_str(), value.as_str())))?;
        for (name, pattern) in headers {
            let field = Field::Header(name.to_ascii_lowercase());
            if conditions.iter().any(|known| known.field == field) {
                return Err(format!("headers: {name:?} is there twice; letter case doesn't count"));
            }
            conditions.push(Condition::new(field, std::slice::from_ref(pattern)));
        }
        conditions.sort_by(|one, other| one.field.cmp(&other.field));

        let filter = Self { written, conditions };
        let bytes = filter.json().len();
        if bytes > FILTER_BYTES {
            return Err(format!("filter: {bytes} bytes is more than the limit of {FILTER_BYTES}"));
        }
        Ok(filter)
    }
}

impl From<Filter> for wire::Filter {
    fn from(filter: Filter) -> Self {
        filter.written
    }
}
