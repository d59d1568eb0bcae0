//! Finds the secrets, endpoints and files in a sink's table, by the types of its settings.
//!
//! A table can't simply be parsed for that: it may be one half of a sink, hold masks, or be wrong. So the places are
//! read once from the JSON Schema that the settings derive, and are then looked up in any table.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::values::{Address, Endpoint, FilePath, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Secret,
    Endpoint,
    File,
}

/// One step from a table towards a setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    /// Each entry of a list, or of a table whose keys are the user's.
    Each,
}

/// Where settings of each role can stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields(BTreeSet<(Vec<Step>, Role)>);

/// One value of a table that has a role.
#[derive(Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) role: Role,
    /// The setting's name, such as `sasl.password`.
    pub(crate) name: String,
    /// Where it is in the table, as a JSON Pointer.
    pub(crate) pointer: String,
    /// Its place in its list, if it stands in one.
    pub(crate) position: Option<usize>,
}

impl Fields {
    pub(crate) fn of<Settings: ToSchema>() -> Self {
        let mut named = Vec::new();
        Settings::schemas(&mut named);
        let named = named.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
        let mut fields = Self::default();
        fields.learn(&json!(Settings::schema()), &named, &[]);
        fields
    }

    fn learn(&mut self, schema: &Value, named: &HashMap<String, Value>, path: &[Step]) {
        let below = |step| [path, &[step]].concat();
        if let Some((_, name)) =
            schema["$ref"].as_str().and_then(|reference| reference.rsplit_once('/'))
        {
            match role_of_type(name) {
                Some(role) => drop(self.0.insert((path.into(), role))),
                None => self.learn(&named[name], named, path),
            }
        }
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            self.learn(inner, named, &below(Step::Key(key.clone())));
        }
        for entries in ["items", "additionalProperties"] {
            if schema[entries].is_object() {
                self.learn(&schema[entries], named, &below(Step::Each));
            }
        }
        // An option, an enum, or a struct with a flattened part.
        for choices in ["oneOf", "anyOf", "allOf"] {
            for inner in schema[choices].as_array().into_iter().flatten() {
                self.learn(inner, named, path);
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// The values in `table` that have a role. A null is no value.
    pub(crate) fn find(&self, table: &Value) -> Vec<Field> {
        let mut found = Vec::new();
        for (path, role) in &self.0 {
            let root =
                Field { role: *role, name: String::new(), pointer: String::new(), position: None };
            descend(table, path, root, &mut found);
        }
        found
    }
}

fn role_of_type(name: &str) -> Option<Role> {
    let roles = [
        (Secret::name(), Role::Secret),
        (Endpoint::name(), Role::Endpoint),
        (Address::name(), Role::Endpoint),
        (FilePath::name(), Role::File),
    ];
    roles.into_iter().find(|(type_name, _)| type_name == name).map(|(_, role)| role)
}

fn descend(value: &Value, path: &[Step], here: Field, found: &mut Vec<Field>) {
    let Some((step, rest)) = path.split_first() else {
        if !value.is_null() {
            found.push(here);
        }
        return;
    };
    let below = |part: &str, name: String, position| Field {
        role: here.role,
        name,
        pointer: format!("{}/{}", here.pointer, part.replace('~', "~0").replace('/', "~1")),
        position,
    };
    match (step, value) {
        (Step::Key(key), _) => {
            let name =
                if here.name.is_empty() { key.clone() } else { format!("{}.{key}", here.name) };
            descend(&value[key], rest, below(key, name, None), found);
        }
        (Step::Each, Value::Object(entries)) => {
            for (key, entry) in entries {
                descend(entry, rest, below(key, here.name.clone(), None), found);
            }
        }
        (Step::Each, Value::Array(entries)) => {
            for (position, entry) in entries.iter().enumerate() {
                descend(
                    entry,
                    rest,
                    below(&position.to_string(), here.name.clone(), Some(position)),
                    found,
                );
            }
        }
        (Step::Each, _) => {}
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "only the types of these settings are looked at")]
mod tests {
    use super::*;

    #[derive(ToSchema)]
    struct Broker {
        brokers: Vec<Endpoint>,
        topic: String,
        sasl: Option<Login>,
        credentials_file: Option<FilePath>,
    }

    #[derive(ToSchema)]
    struct Login {
        username: String,
        password: Secret,
    }

    #[test]
    fn a_setting_is_found_by_its_type_at_any_depth_and_under_any_name() {
        let table = json!({
            "brokers": ["kafka://a", "kafka://b"], "topic": "t", "credentials_file": "f",
            "sasl": { "username": "u", "password": "p" },
        });
        let found = Fields::of::<Broker>().find(&table);
        let found: Vec<_> =
            found.iter().map(|field| (field.role, &*field.name, &*field.pointer)).collect();
        let expected = [
            (Role::Endpoint, "brokers", "/brokers/0"),
            (Role::Endpoint, "brokers", "/brokers/1"),
            (Role::File, "credentials_file", "/credentials_file"),
            (Role::Secret, "sasl.password", "/sasl/password"),
        ];
        assert_eq!(found, expected);
    }
}
