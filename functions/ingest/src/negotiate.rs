//! Chooses between a room's page and its actor document.

use lambda_http::http::HeaderMap;
use lambda_http::http::header::ACCEPT;
use postroom_core::posta::MEDIA_TYPE;

/// Only when HTML is wanted more than either JSON type: a tie goes to the protocol.
pub fn prefers_html(headers: &HeaderMap) -> bool {
    let ranges: Vec<(&str, f32)> = headers
        .get_all(ACCEPT)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(range)
        .collect();
    // The most specific range that matches a type decides its quality.
    let quality = |patterns: [&str; 3]| {
        let listed = |pattern| ranges.iter().find(|(range, _)| range.eq_ignore_ascii_case(pattern));
        patterns.into_iter().find_map(listed).map_or(0.0, |&(_, quality)| quality)
    };
    let json = [MEDIA_TYPE, "application/json"].map(|exact| quality([exact, "application/*", "*/*"]));
    quality(["text/html", "text/*", "*/*"]) > json[0].max(json[1])
}

fn range(entry: &str) -> (&str, f32) {
    let mut parts = entry.split(';').map(str::trim);
    let range = parts.next().unwrap_or_default();
    (range, parts.find_map(|parameter| parameter.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
}
