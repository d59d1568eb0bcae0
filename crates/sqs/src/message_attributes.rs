//! The typed attributes of a message: their rules, their size and their digest.

use std::collections::BTreeMap;

use doggedly_wire::Base64;
use serde::{Deserialize, Serialize};

use crate::digests::md5;
use crate::fault::Result;
use crate::parameters::{forbidden_character, invalid};

const MOST_ATTRIBUTES: usize = 10;
/// Of a name, and of a data type.
const LONGEST_NAME: usize = 256;
const MOST_DIGITS: usize = 38;

/// By name, which is the order that the digest needs.
pub(crate) type Attributes = BTreeMap<String, Attribute>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(crate) struct Attribute {
    /// `String`, `Number` or `Binary`, and maybe a dot and the sender's own word.
    pub(crate) data_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) string_value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) binary_value: Option<Base64>,
}

impl Attribute {
    pub(crate) fn string(text: impl Into<String>) -> Self {
        Self { data_type: "String".into(), string_value: Some(text.into()), binary_value: None }
    }

    pub(crate) fn base_type(&self) -> &str {
        self.data_type.split('.').next().unwrap_or_default()
    }

    fn value(&self) -> &[u8] {
        match (&self.string_value, &self.binary_value) {
            (Some(text), _) => text.as_bytes(),
            (None, Some(Base64(bytes))) => bytes,
            (None, None) => &[],
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.data_type.len() > LONGEST_NAME || forbidden_character(&self.data_type).is_some() {
            return Err(format!(
                "a DataType has up to {LONGEST_NAME} bytes, and no control character"
            ));
        }
        let text =
            match (self.base_type(), &self.string_value, &self.binary_value) {
                ("String" | "Number", Some(text), None) if !text.is_empty() => text,
                ("String" | "Number", ..) => {
                    return Err("give a StringValue that is not empty, and no other value".into());
                }
                ("Binary", None, Some(Base64(bytes))) if !bytes.is_empty() => return Ok(()),
                ("Binary", ..) => {
                    return Err("give a BinaryValue that is not empty, and no other value".into());
                }
                _ => return Err(
                    "the DataType must be String, Number or Binary, or begin with one and a dot"
                        .into(),
                ),
            };
        if let Some(letter) = forbidden_character(text) {
            return Err(format!("SQS doesn't carry the character {letter:?}"));
        }
        if self.base_type() == "Number" && !is_number(text) {
            return Err(format!(
                "a Number has up to {MOST_DIGITS} digits, and is 0 or between 1e-128 and 1e126 in size"
            ));
        }
        Ok(())
    }
}

fn is_number(text: &str) -> bool {
    let Ok(number) = text.parse::<f64>() else { return false };
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    match digits.trim_matches('0').len() {
        0 => number == 0.0,
        significant => significant <= MOST_DIGITS && (1e-128..=1e126).contains(&number.abs()),
    }
}

pub(crate) fn is_valid_name(name: &str) -> bool {
    let has_prefix = |prefix: &str| {
        name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    name.len() <= LONGEST_NAME
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !name.split('.').any(str::is_empty)
        && !has_prefix("aws.")
        && !has_prefix("amazon.")
}

pub(crate) fn check(attributes: &Attributes) -> Result<()> {
    if attributes.len() > MOST_ATTRIBUTES {
        let cause = format!("{} is more than the limit of {MOST_ATTRIBUTES}", attributes.len());
        return Err(invalid("MessageAttributes", cause));
    }
    for (name, attribute) in attributes {
        if !is_valid_name(name) {
            let cause = format!(
                "{name:?} is no name of an attribute: use up to {LONGEST_NAME} of A-Z a-z 0-9 _ -, with single dots \
                 between, and don't begin with AWS. or Amazon."
            );
            return Err(invalid("MessageAttributes", cause));
        }
        attribute.check().map_err(|cause| invalid(&format!("MessageAttributes.{name}"), cause))?;
    }
    Ok(())
}

/// What they count against the limit on a message's size.
pub(crate) fn size(attributes: &Attributes) -> usize {
    attributes
        .iter()
        .map(|(name, attribute)| name.len() + attribute.data_type.len() + attribute.value().len())
        .sum()
}

/// The MD5 that some clients check. There is none for no attributes.
pub(crate) fn digest(attributes: &Attributes) -> Option<String> {
    fn add_with_length(hashed: &mut Vec<u8>, bytes: &[u8]) {
        hashed.extend((bytes.len() as u32).to_be_bytes());
        hashed.extend(bytes);
    }

    let mut hashed = Vec::new();
    for (name, attribute) in attributes {
        add_with_length(&mut hashed, name.as_bytes());
        add_with_length(&mut hashed, attribute.data_type.as_bytes());
        hashed.push(if attribute.string_value.is_some() { 1 } else { 2 });
        add_with_length(&mut hashed, attribute.value());
    }
    (!attributes.is_empty()).then(|| md5(&hashed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_one_that_aws_gives() {
        let attributes = Attributes::from([("content-encoding".into(), Attribute::string("lz4"))]);
        assert_eq!(digest(&attributes).as_deref(), Some("d5b1c8868f6406a7a6a8f4cebc4fcc94"));
        assert_eq!(digest(&Attributes::new()), None);
    }

    #[test]
    fn a_number_is_within_the_documented_bounds() {
        for text in [
            "0",
            "-0.0",
            "+1.5",
            "1e126",
            "1E-128",
            &"9".repeat(38),
            &format!("1{}", "0".repeat(60)),
        ] {
            assert!(is_number(text), "{text}");
        }
        for text in ["", "x", "NaN", "inf", "1e127", "1e-129", "1e-999", " 1", &"9".repeat(39)] {
            assert!(!is_number(text), "{text}");
        }
    }
}
