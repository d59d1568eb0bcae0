//! Parses requests, and names whatever is wrong with them.

use std::fmt;
use std::marker::PhantomData;

use axum::extract::FromRequestParts;
use doggedly_engine::{Error, Result};
use doggedly_wire::Code;
use doggedly_wire::lenient::in_plain_words;
use doggedly_wire::limits::{ENTRIES, check_count};
use http::{Method, Uri};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use crate::app::App;
use crate::reply::Refused;

/// A request's body.
pub(crate) struct Body(pub(crate) Vec<u8>);

impl Body {
    /// The body as a JSON object. No body at all is an object with no fields.
    pub(crate) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let text = str::from_utf8(&self.0)
            .map_err(|error| Error::invalid(format!("the request is not UTF-8: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        parse(if text.trim().is_empty() { "{}" } else { text })
    }

    /// The same, unless anything is wrong with it or unusual.
    pub(crate) fn if_well_formed<T: DeserializeOwned>(&self) -> Option<T> {
        let Object(value) = serde_json::from_str(str::from_utf8(&self.0).ok()?).ok()?;
        Some(value)
    }

    /// As [`Body::json`], and the bytes are freed.
    pub(crate) fn into_json<T: DeserializeOwned>(self) -> Result<T> {
        self.json()
    }
}

/// A struct that is read from a JSON object only. By itself it would also be read from a list of its fields.
pub(crate) struct Object<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = Object<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Object<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields)).map(Object)
            }
        }

        from.deserialize_map(Fields(PhantomData))
    }
}

/// One entry of a batch, read apart from the others so that it can be refused alone.
pub(crate) fn entry<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    parse(json.get())
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    // A struct would also be read from an array of its fields.
    if json.trim_start().starts_with('[') {
        return Err(Error::invalid("expected a JSON object, not a list"));
    }
    let error = match serde_json::from_str(json) {
        Ok(value) => return Ok(value),
        Err(error) if !error.is_data() => {
            return Err(Error::invalid(format!("the request is not JSON: {error}")));
        }
        Err(error) => error,
    };
    let cause = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    let cause = in_plain_words(cause.strip_suffix(&place).unwrap_or(&cause));

    // Keeping track of the path is slow, so it is done only for the sake of an error.
    let tracked =
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json))
            .err();
    let Some(path) = tracked.as_ref().map(serde_path_to_error::Error::path) else {
        return Err(Error::invalid(cause));
    };
    Err(match &path.iter().collect::<Vec<_>>()[..] {
        [] => Error::invalid(cause),
        [list, Segment::Seq { index: ENTRIES }] => {
            Error::new(Code::TooLarge, format!("{list}: {cause}"))
        }
        _ => Error::invalid(format!("{path}: {cause}")),
    })
}

/// A request's query string.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Refused;

    async fn from_request_parts(
        parts: &mut http::request::Parts,
        _: &App,
    ) -> Result<Self, Refused> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        Ok(Self(query.map_err(|error| Error::invalid(error.to_string()))?))
    }
}

/// A request that changes something has its fields in its body, but for a claim and a raw send. One such as `?dry_run=true` must not
/// be passed over while the rest is carried out.
pub(crate) fn refuse_stray_query(method: &Method, uri: &Uri) -> Result<()> {
    if method.is_safe() || uri.query().is_none_or(str::is_empty) {
        return Ok(());
    }
    let takes_one =
        method == Method::POST && ["/claim", "/send"].iter().any(|end| uri.path().ends_with(end));
    if !takes_one {
        let cause = "this route takes no query in its URL; give its fields in the JSON body";
        return Err(Error::invalid(cause));
    }
    Ok(())
}

pub(crate) fn page_length(asked: Option<u32>) -> Result<usize> {
    let length = asked.unwrap_or(100);
    check_count("limit", length).map_err(Error::invalid)?;
    Ok(length as usize)
}
