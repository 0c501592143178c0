//! Rewrites an item without losing the attributes that a later release has put in it.

use aws_sdk_dynamodb::types::AttributeValue;

use super::item::Item;

/// `known` is what this release makes of `stored`, and `changed` is what it wants to write.
/// Whatever `stored` has beyond `known` stays, also inside maps and in unchanged entries of lists.
pub fn keep_unknown(stored: &Item, known: &Item, changed: Item) -> Item {
    let mut merged: Item = stored
        .iter()
        .filter(|(name, _)| !known.contains_key(*name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    for (name, value) in changed {
        let value = match (stored.get(&name), known.get(&name)) {
            (Some(stored), Some(known)) => merge_value(stored, known, value),
            _ => value,
        };
        merged.insert(name, value);
    }
    merged
}

fn merge_value(stored: &AttributeValue, known: &AttributeValue, changed: AttributeValue) -> AttributeValue {
    use AttributeValue::{L, M};
    match (stored, known, changed) {
        (M(stored), M(known), M(changed)) => M(keep_unknown(stored, known, changed)),
        (L(stored), L(known), L(changed)) => {
            let as_stored = |entry: AttributeValue| {
                let index = known.iter().position(|known| *known == entry);
                index.and_then(|index| stored.get(index).cloned()).unwrap_or(entry)
            };
            L(changed.into_iter().map(as_stored).collect())
        }
        (_, _, changed) => changed,
    }
}
