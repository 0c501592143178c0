//! Points in time. Arithmetic saturates, so no duration from outside can overflow one.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};

pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

/// Milliseconds since the Unix epoch. Displays as RFC 3339 in UTC, to the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(u64);

#[derive(Debug, thiserror::Error)]
pub enum InvalidTime {
    #[error("give a time such as 2027-01-04T09:30:00Z, a date, or how long ago, such as 2h")]
    Malformed,
    #[error(transparent)]
    Ago(InvalidDuration),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    #[error("give a duration such as 30s, 15m, 12h or 90d")]
    Malformed,
    #[error("the unit M is ambiguous; write m for minutes, or mo for months")]
    AmbiguousUnit,
}

impl InvalidDuration {
    /// `if_malformed` is the caller's own advice on what to type.
    pub fn or<E>(self, if_malformed: E, otherwise: impl FnOnce(Self) -> E) -> E {
        if self == Self::Malformed { if_malformed } else { otherwise(self) }
    }
}

impl Timestamp {
    pub const EPOCH: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> u64 {
        self.0
    }

    pub const fn seconds(self) -> u64 {
        self.0 / 1000
    }

    /// Whole hours since the epoch.
    pub const fn hour(self) -> u64 {
        self.0 / 3_600_000
    }

    pub const fn from_hour(hour: u64) -> Self {
        Self(hour.saturating_mul(3_600_000))
    }

    /// RFC 3339 to the millisecond.
    pub fn exact(self) -> String {
        self.to_string().replace('Z', &format!(".{:03}Z", self.0 % 1000))
    }

    /// Whole minutes since the epoch.
    pub const fn minute(self) -> u64 {
        self.0 / 60_000
    }

    /// Reads RFC 3339 with `Z` or an offset. Times before 1970 become the epoch.
    pub fn parse(text: &str) -> Option<Self> {
        let millis = DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis();
        Some(Self(u64::try_from(millis).unwrap_or(0)))
    }

    /// A time as people give it: exactly, as a date, or as how long before `now`. Without an offset it is in UTC.
    pub fn parse_typed(typed: &str, now: Self) -> Result<Self, InvalidTime> {
        Ok(Self::parse_span(typed, now)?.0)
    }

    /// The same for the end of a range. It includes all of the day, the minute or the second that is named.
    pub fn parse_typed_end(typed: &str, now: Self) -> Result<Self, InvalidTime> {
        let (start, length) = Self::parse_span(typed, now)?;
        Ok(Self(start.seconds() * 1000) + length - Duration::from_millis(1))
    }

    fn parse_span(typed: &str, now: Self) -> Result<(Self, Duration), InvalidTime> {
        const SECOND: Duration = Duration::from_secs(1);
        let spaced = Vec::from_iter(typed.split_whitespace()).join(" ");
        let upper = spaced.to_ascii_uppercase();
        let time = upper.strip_suffix("UTC").unwrap_or(&upper).trim_end();

        // In a URL's query, an unescaped + arrives as a space.
        let with_plus = time.rsplit_once(' ').map(|(time, offset)| (format!("{time}+{offset}"), SECOND));
        let completed = [("", SECOND), ("Z", SECOND), (":00Z", MINUTE), ("T00:00:00Z", DAY)]
            .map(|(rest, length)| (format!("{time}{rest}"), length));
        let mut readings = completed.into_iter().chain(with_plus);
        if let Some(span) = readings.find_map(|(text, length)| Some((Self::parse(&text)?, length))) {
            return Ok(span);
        }

        let ago = parse_duration(typed).map_err(|why| why.or(InvalidTime::Malformed, InvalidTime::Ago))?;
        Ok((now - ago, SECOND))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

/// Such as `90d`, `30D`, `6mo` or `1h 30m`. A capital `M` is taken only beside hours or seconds, where it is minutes.
pub fn parse_duration(typed: &str) -> Result<Duration, InvalidDuration> {
    let lower = typed.trim().to_lowercase();
    let months = lower.strip_suffix("mo").or(lower.strip_suffix("mos")).map(|count| format!("{count}months"));
    let duration = humantime::parse_duration(months.as_ref().unwrap_or(&lower))
        .map_err(|_| InvalidDuration::Malformed)?;

    let has_capital_m = typed.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
    let is_within_a_day = lower.contains(['h', 's']) && !lower.contains(['y', 'w', 'd']);
    if has_capital_m && !is_within_a_day { Err(InvalidDuration::AmbiguousUnit) } else { Ok(duration) }
}

fn saturating_millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::EPOCH + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match i64::try_from(self.0).ok().and_then(DateTime::from_timestamp_millis) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::Secs, true)),
            None => f.write_str("9999-12-31T23:59:59Z"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_pages_show_it_and_the_end_of_a_range_includes_what_it_names() {
        for (typed, start, end) in [
            ("2026-12-22", "00:00:00.000", "23:59:59.999"),
            ("2026-12-22 14:55 UTC", "14:55:00.000", "14:55:59.999"),
            (" 2026-12-22\u{a0}14:55:30 utc\n", "14:55:30.000", "14:55:30.999"),
            ("2026-12-22T15:55:30 01:00", "14:55:30.000", "14:55:30.999"),
        ] {
            let read = [Timestamp::parse_typed, Timestamp::parse_typed_end]
                .map(|parse| parse(typed, Timestamp::EPOCH).unwrap().exact());
            assert_eq!(read, [start, end].map(|time| format!("2026-12-22T{time}Z")));
        }
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (typed, plain) in [
            (" 30D ", "30d"),
            ("6mo", "6months"),
            ("6 Mos", "6months"),
            ("1H30M", "90m"),
            ("2 Weeks", "14d"),
            ("1h30M", "90m"),
        ] {
            assert_eq!(parse_duration(typed), Ok(humantime::parse_duration(plain).unwrap()), "{typed}");
        }
        assert_eq!(["", "30", "mo", "soon"].map(parse_duration), [Err(InvalidDuration::Malformed); 4]);
        assert_eq!(
            ["15M", "3 M", "1Y6M", "6M 2D"].map(parse_duration),
            [Err(InvalidDuration::AmbiguousUnit); 4]
        );
    }
}
