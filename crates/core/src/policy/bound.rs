//! Settings that are either a value or one word for "no bound", which reads as `None`.

macro_rules! bound {
    ($word:ident) => {
        pub(super) mod $word {
            use serde::de::{DeserializeOwned, Error};
            use serde::{Deserialize, Deserializer, Serialize, Serializer};

            const WORD: &str = stringify!($word);

            pub(crate) fn serialize<T: Serialize, S: Serializer>(
                bound: &Option<T>,
                to: S,
            ) -> Result<S::Ok, S::Error> {
                match bound {
                    Some(value) => value.serialize(to),
                    None => to.serialize_str(WORD),
                }
            }

            pub(crate) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
                from: D,
            ) -> Result<Option<T>, D::Error> {
                let value = serde_json::Value::deserialize(from)?;
                if value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(WORD)) {
                    return Ok(None);
                }
                T::deserialize(value)
                    .map(Some)
                    .map_err(|error| D::Error::custom(format!("{error}, or {WORD:?}")))
            }
        }
    };
}

bound!(forever);
bound!(unlimited);
