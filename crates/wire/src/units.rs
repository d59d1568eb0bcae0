//! Durations, sizes, rates and counts, as people write them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A duration in whole milliseconds: text such as `"250ms"` or `"7d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(u64);

const SPAN_UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// The longest: 100 years, so that adding it to a time never overflows.
    pub const MAX: Self = Self(36_500 * 86_400_000);

    /// So many milliseconds, up to [`Span::MAX`].
    pub const fn from_millis(millis: u64) -> Self {
        if millis > Self::MAX.0 { Self::MAX } else { Self(millis) }
    }

    /// So many seconds, up to [`Span::MAX`].
    pub const fn from_secs(seconds: u64) -> Self {
        Self::from_millis(seconds.saturating_mul(1000))
    }

    /// The length in milliseconds.
    pub const fn millis(self) -> u64 {
        self.0
    }

    /// The length in the standard library's terms.
    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }

    /// Whether it is no time at all.
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }
}

impl From<Duration> for Span {
    /// Rounds up, so that a delay is never shorter than was asked for.
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => duration_with_units(text).ok(),
        };
        match duration {
            Some(duration) if duration <= Self::MAX.duration() => Ok(duration.into()),
            Some(_) => Err(format!("{text:?} is longer than the limit of 100 years")),
            None => Err(format!("{text:?} is not a duration, such as \"2s\" or \"5m\"")),
        }
    }
}

fn duration_with_units(text: &str) -> Result<Duration, jiff::Error> {
    let span: jiff::Span = text.trim().to_ascii_lowercase().parse()?;
    let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?;
    Duration::try_from(signed)
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (unit, millis) in SPAN_UNITS {
            if self.0 > 0 && self.0.is_multiple_of(millis) {
                return write!(f, "{}{unit}", self.0 / millis);
            }
        }
        f.write_str("0s")
    }
}

/// A number of bytes: a number, or text such as `"8MiB"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>() {
            Ok(size) if i64::try_from(size.0).is_ok() => Ok(Self(size.0)),
            _ => Err(format!("{text:?} is not a size, such as 4096 or \"8MiB\"")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (unit, bytes) in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)] {
            if self.0 > 0 && self.0.is_multiple_of(bytes) {
                return write!(f, "{}{unit}", self.0 / bytes);
            }
        }
        write!(f, "{}B", self.0)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(self.0)
    }
}

/// At most `count` in any `window`: text such as `"500/30s"` or `"100/s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many, at least 1.
    pub count: u32,
    /// In how long, more than zero.
    pub window: Span,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_rate(text) {
            Some(rate) if rate.count > 0 && !rate.window.is_zero() => Ok(rate),
            _ => {
                Err(format!("{text:?} is not a rate above zero, such as \"100/s\" or \"500/30s\""))
            }
        }
    }
}

fn parse_rate(text: &str) -> Option<Rate> {
    let (count, window) = text.split_once('/')?;
    let mut window = window.trim().to_string();
    if window.starts_with(|c: char| c.is_ascii_alphabetic()) {
        // "100/s" stands for "100/1s".
        window.insert(0, '1');
    }
    Some(Rate { count: count.trim().parse().ok()?, window: window.parse().ok()? })
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.window)
    }
}

/// How many failures make a message dead: a number from 1, or the text `"unlimited"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxFailures(pub u32);

impl MaxFailures {
    /// No number of failures does.
    pub const UNLIMITED: Self = Self(u32::MAX);
}

impl FromStr for MaxFailures {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(count @ 1..) => Ok(Self(count)),
            _ if text.trim().eq_ignore_ascii_case("unlimited") => Ok(Self::UNLIMITED),
            _ => Err(format!("{text:?} is not a whole number above 0, or \"unlimited\"")),
        }
    }
}

impl fmt::Display for MaxFailures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::UNLIMITED { f.write_str("unlimited") } else { self.0.fmt(f) }
    }
}

impl Serialize for MaxFailures {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if *self == Self::UNLIMITED { to.collect_str(self) } else { to.serialize_u32(self.0) }
    }
}

/// Reads text or a number through `T`'s one parser, so that both get the same checks and errors.
struct TextOrNumber<T> {
    expected: &'static str,
    unit: PhantomData<T>,
}

impl<T: FromStr<Err = String>> de::Visitor<'_> for TextOrNumber<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! deserialize_from_text_or_number {
    ($($unit:ty: $expected:literal,)*) => {$(
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(TextOrNumber { expected: $expected, unit: PhantomData })
            }
        }
    )*};
}

deserialize_from_text_or_number! {
    Span: "a duration, such as \"2s\" or \"5m\"",
    Size: "a size, such as 4096 or \"8MiB\"",
    Rate: "a rate, such as \"100/s\"",
    MaxFailures: "a whole number above 0, or \"unlimited\"",
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        let cases = [
            ("250ms", 250),
            ("7d", 604_800_000),
            ("1h 30m", 5_400_000),
            ("30S", 30_000),
            ("0.1", 100),
        ];
        for (text, millis) in cases {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.millis(), millis, "{text}");
            assert_eq!(span.to_string().parse(), Ok(span));
        }
        for text in ["2 secs x", "-1", "-5s", "", "NaN", "inf", "1 month", "1e30", "40000d"] {
            assert!(text.parse::<Span>().unwrap_err().contains(&format!("{text:?}")));
        }
    }

    #[test]
    fn sizes_and_rates_are_read_as_people_write_them() {
        assert_eq!(
            serde_json::from_str::<[Size; 2]>(r#"["8MiB", 12]"#).unwrap(),
            [Size(8 << 20), Size(12)]
        );
        assert!(serde_json::from_str::<Size>("-1").is_err());
        assert_eq!("100/s".parse(), Ok(Rate { count: 100, window: Span::from_secs(1) }));
        assert_eq!("500 / 30s".parse(), Ok(Rate { count: 500, window: Span::from_secs(30) }));
        for text in ["0/s", "5/0s", "5", "5/", "many/s"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
