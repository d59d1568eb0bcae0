//! A setting that would do nothing beside the others.

use serde_json::Value;

use crate::Object;

/// One of a queue's own settings that has no effect.
#[derive(Debug, PartialEq)]
pub struct Ineffective {
    /// From the top of the policy.
    path: Vec<String>,
    why: String,
    /// The value that has been in force in its place. `None` if that is to leave it out.
    in_force: Option<Value>,
    /// Whether it has no effect for any queue that inherits it, whatever that queue sets itself.
    pub is_so_in_defaults: bool,
}

impl Ineffective {
    /// The setting at `path` of the policy. `why` ends with the way out.
    pub fn new(path: &[&str], why: impl Into<String>) -> Self {
        let path = path.iter().map(|&part| part.into()).collect();
        Self { path, why: why.into(), in_force: None, is_so_in_defaults: true }
    }

    /// Says which value has been in force in its place.
    pub fn with_in_force(self, value: Value) -> Self {
        Self { in_force: Some(value), ..self }
    }

    /// Says that in defaults it may stand, since a queue can give it an effect.
    pub fn unless_inherited(self) -> Self {
        Self { is_so_in_defaults: false, ..self }
    }

    /// Makes a policy say what is in force.
    pub fn mend(&self, policy: &mut Object) {
        let (name, tables) = self.path.split_last().expect("a path has a part");
        let mut table = policy;
        for name in tables {
            let Some(Value::Object(inner)) = table.get_mut(name) else { return };
            table = inner;
        }
        match &self.in_force {
            Some(value) => table.insert(name.clone(), value.clone()),
            None => table.remove(name),
        };
    }
}

impl std::fmt::Display for Ineffective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.path.join("."), self.why)
    }
}
