//! How long a reply asks its sender to wait, in the forms that rate limiters really use.

use std::time::{Duration, SystemTime};

use doggedly_wire::{Span, Timestamp};
use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

/// Headers that many rate limiters send with every reply, and that say when the limit is lifted.
const RESETS: [&str; 4] =
    ["x-ratelimit-reset-after", "ratelimit-reset", "x-ratelimit-reset", "x-rate-limit-reset"];
/// A number from here on is a Unix time in seconds, and no delay: it is 31 years.
const UNIX_SECONDS: f64 = 1e9;
const UNIX_MILLISECONDS: f64 = 1e12;

/// `is_limited` is whether the status is 429. A wait of no time at all leaves the backoff in force, since a
/// receiver that always says so would be flooded.
pub(super) fn asked(headers: &HeaderMap, is_limited: bool, now: SystemTime) -> Option<Span> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    // A time is on the receiver's clock, which may differ from ours.
    let now =
        text(DATE.as_str()).and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(now);
    let milliseconds =
        |name| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / 1000.0).ok();
    let reset = || {
        let in_field = text("ratelimit").and_then(|field| {
            field.split([';', ',']).find_map(|part| {
                part.trim().strip_prefix("t=").or(part.trim().strip_prefix("reset="))
            })
        });
        RESETS.into_iter().filter_map(text).chain(in_field).find_map(|value| wait(value, now))
    };
    let wait = milliseconds("retry-after-ms")
        .or_else(|| milliseconds("x-ms-retry-after-ms"))
        .or_else(|| wait(text(RETRY_AFTER.as_str())?, now))
        .or_else(|| is_limited.then(reset)?)?;
    Some(Span::from(wait)).filter(|wait| !wait.is_zero())
}

fn wait(value: &str, now: SystemTime) -> Option<Duration> {
    let until = |time: SystemTime| time.duration_since(now).ok();
    // A proxy may have joined two such headers into a list.
    if let Some(number) = value.split(',').next().and_then(|first| first.trim().parse::<f64>().ok())
    {
        return match number {
            ..UNIX_SECONDS => Duration::try_from_secs_f64(number).ok(),
            ..UNIX_MILLISECONDS => until(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(number)),
            ..1e15 => until(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(number / 1000.0)),
            _ => number.is_finite().then_some(Span::MAX.duration()),
        };
    }
    let as_http_date = value.replace(" UTC", " GMT").replace(" +0000", " GMT");
    match (httpdate::parse_http_date(&as_http_date), value.parse::<Timestamp>()) {
        (Ok(time), _) => until(time),
        (_, Ok(time)) => until(
            SystemTime::UNIX_EPOCH + Duration::from_millis(time.as_millisecond().try_into().ok()?),
        ),
        _ => value.parse::<Span>().ok().map(Span::duration),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(headers: &[(&'static str, &'static str)], is_limited: bool) -> Option<f64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let now = httpdate::parse_http_date("Tue, 01 Jan 2030 00:00:00 GMT").unwrap();
        asked(&headers, is_limited, now).map(|wait| wait.duration().as_secs_f64())
    }

    #[test]
    fn every_form_of_two_minutes_is_read() {
        let values = [
            "120",
            "120.0",
            "120, 120",
            "2m",
            "120s",
            "1893456120",
            "1893456120000",
            "Tue, 01 Jan 2030 00:02:00 GMT",
            "Tue, 01 Jan 2030 00:02:00 +0000",
            "2030-01-01T01:02:00+01:00",
        ];
        for value in values {
            assert_eq!(seconds(&[("retry-after", value)], false), Some(120.0), "{value}");
        }
        let others = [
            ("retry-after-ms", "120000"),
            ("x-ratelimit-reset", "1893456120"),
            ("ratelimit", "\"day\";r=0;t=120"),
        ];
        for header in others {
            assert_eq!(seconds(&[header], true), Some(120.0), "{header:?}");
        }
        let behind = [
            ("date", "Mon, 01 Jan 2001 00:00:00 GMT"),
            ("retry-after", "Mon, 01 Jan 2001 00:02:00 GMT"),
        ];
        assert_eq!(seconds(&behind, false), Some(120.0));
    }

    #[test]
    fn no_wait_a_past_time_nonsense_and_a_reset_without_a_429_leave_the_backoff_in_force() {
        for value in
            ["0", "-1", "NaN", "inf", "soon", "", "1000000000", "Mon, 01 Jan 2001 00:00:00 GMT"]
        {
            assert_eq!(seconds(&[("retry-after", value)], true), None, "{value}");
        }
        assert_eq!(seconds(&[("x-ratelimit-reset", "120")], false), None);
    }
}
