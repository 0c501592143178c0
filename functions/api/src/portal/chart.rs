//! An endpoint's last days, as stacked bars.

use postroom_core::time::{DAY, Timestamp};
use postroom_ops::history::counts::{Numbers, Stats};

pub const DAYS: u32 = 14;

/// In the picture's own units. Each day is `STEP` wide.
pub const HEIGHT: u64 = 60;
pub const STEP: u64 = 30;

/// One failure among thousands of deliveries must still be seen.
const LEAST_HEIGHT: u64 = 3;

pub struct Chart {
    /// Oldest first.
    pub days: Vec<Day>,
    pub total: Numbers,
}

pub struct Day {
    pub date: String,
    pub numbers: Numbers,
    pub left: u64,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// A colour of the style sheet.
    pub tone: &'static str,
    pub top: u64,
    pub height: u64,
}

/// The start of the first day, in UTC.
pub fn start(now: Timestamp) -> Timestamp {
    Timestamp::from_hour(now.hour() / 24 * 24) - DAY * (DAYS - 1)
}

impl Chart {
    pub fn of(stats: &Stats, start: Timestamp) -> Self {
        let mut days = [Numbers::default(); DAYS as usize];
        for hour in &stats.hours {
            let index = (hour.start.since(start).as_secs() / DAY.as_secs()) as usize;
            days[index.min(DAYS as usize - 1)].add(hour.numbers);
        }

        let most = days.iter().map(|day| day.delivered + day.failed + day.waiting).max().unwrap_or(0).max(1);
        let day = |(index, numbers): (u32, Numbers)| Day {
            date: format!("{:.10}", (start + DAY * index).to_string()),
            numbers,
            left: u64::from(index) * STEP,
            bars: stacked(numbers, most),
        };
        Self { days: (0..).zip(days).map(day).collect(), total: stats.total }
    }
}

fn stacked(numbers: Numbers, most: u64) -> Vec<Bar> {
    let mut top = HEIGHT;
    let parts = [("good", numbers.delivered), ("bad", numbers.failed), ("calm", numbers.waiting)];
    let bar = |(tone, count): (&'static str, u64)| {
        let height = (count * (HEIGHT - 2 * LEAST_HEIGHT) / most).max(LEAST_HEIGHT).min(top);
        top -= height;
        Bar { tone, top, height }
    };
    parts.into_iter().filter(|(_, count)| *count > 0).map(bar).collect()
}
