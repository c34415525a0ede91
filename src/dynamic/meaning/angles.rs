//! Tells a latitude from a longitude by its column's name.

/// The words for a latitude.
pub const LATITUDE: &[&str] = &["lat", "latitude"];
/// The words for a longitude.
pub const LONGITUDE: &[&str] = &["lon", "lng", "long", "longitude"];
/// A name that ends in one of these gives the side of the globe that a coordinate is on.
const SIDES: &[&str] = &["hemisphere", "hemi", "hem", "ref", "dir", "direction", "indicator", "cardinal", "ns", "ew"];

/// One of the two coordinates on the globe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Angle {
    /// North or south.
    Latitude,
    /// East or west.
    Longitude,
}

/// In lower case. A word is a run of letters or of digits, and also ends where the case changes: `GPS`, `Lon`.
pub fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in name.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let (letters, mut start): (Vec<_>, _) = (run.char_indices().collect(), 0);
        for (place, pair) in letters.windows(2).enumerate() {
            let ((_, before), (at, here)) = (pair[0], pair[1]);
            let goes_on_small = letters.get(place + 2).is_some_and(|(_, after)| after.is_lowercase());
            if before.is_numeric() != here.is_numeric()
                || here.is_uppercase() && (before.is_lowercase() || goes_on_small)
            {
                words.push(run[std::mem::replace(&mut start, at)..at].to_lowercase());
            }
        }
        words.push(run[start..].to_lowercase());
    }
    words
}

/// Which angle a name says that it is, and the name's other words. A path goes by its last part if that tells.
pub fn angle(name: &str) -> Option<(Angle, Vec<String>)> {
    let told = |text: &str| {
        let (words, whole) = (words(text), text.trim().to_lowercase());
        match [LATITUDE, LONGITUDE].map(|known| words.iter().chain([&whole]).any(|word| known.contains(&&**word))) {
            [true, false] => Some(Angle::Latitude),
            [false, true] => Some(Angle::Longitude),
            _ => None,
        }
    };
    let angle = name.rsplit('.').next().and_then(told).or_else(|| told(name))?;
    let is_other = |word: &String| !LATITUDE.contains(&&**word) && !LONGITUDE.contains(&&**word);
    Some((angle, words(name).into_iter().filter(is_other).collect()))
}

/// Whether `name` may give a hemisphere for the column `coordinate`, as `N/S` does for any and `startLatRef` for `startLat`.
pub fn is_hemisphere_of(name: &str, coordinate: &str) -> bool {
    let (own, mut words) = (words(coordinate), words(name));
    let sides = [["n", "s"], ["e", "w"], ["north", "south"], ["east", "west"]];
    let is_lone = match words.windows(2).position(|pair| sides.iter().any(|sides| pair == sides)) {
        Some(at) => words.drain(at..at + 2).count() > 0,
        None if words.last().is_some_and(|last| SIDES.contains(&&**last)) => {
            words.pop().is_some_and(|last| last.starts_with("hemi") || last == "ns" || last == "ew")
        }
        None => return false,
    };
    let is_angle = |word: &String| LATITUDE.contains(&&**word) || LONGITUDE.contains(&&**word);
    // A lone `direction` is a heading.
    (is_lone || words.iter().any(is_angle))
        && words.iter().all(|word| own.contains(word) || is_angle(word) || SIDES.contains(&&**word))
}

/// The angle that a cell such as `S` or `West` is about, and whether it makes that negative.
pub fn hemisphere(cell: &str) -> Option<(Angle, bool)> {
    Some(match &*cell.trim().to_ascii_lowercase() {
        "n" | "north" => (Angle::Latitude, false),
        "s" | "south" => (Angle::Latitude, true),
        "e" | "east" => (Angle::Longitude, false),
        "w" | "west" => (Angle::Longitude, true),
        _ => return None,
    })
}

/// Whether two columns that are known to hold degrees have the longitude first. `None` if their names only hint at it.
pub fn is_longitude_first(first: &str, second: &str) -> Option<bool> {
    let named = |name: &str| match &*name.trim().to_lowercase() {
        "x" => Some(Angle::Longitude),
        "y" => Some(Angle::Latitude),
        _ => Some(angle(name)?.0),
    };
    match (named(first), named(second)) {
        (Some(Angle::Latitude), _) | (_, Some(Angle::Longitude)) => Some(false),
        (Some(Angle::Longitude), _) | (_, Some(Angle::Latitude)) => Some(true),
        (None, None) => (!hint_at_degrees(second, first)).then_some(false),
    }
}

/// Whether the names have the letters of the two angles, as `gpslat` and `gpslon` do.
pub fn hint_at_degrees(latitude: &str, longitude: &str) -> bool {
    latitude.to_lowercase().contains("lat") && ["lon", "lng"].iter().any(|part| longitude.to_lowercase().contains(part))
}
