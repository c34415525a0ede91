//! The reference system that an input names for its coordinates.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Coordinates are never converted, so all that matters is whether two systems are one, and whether one is in degrees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct System {
    /// Such as `EPSG:4326`, or the name of a system that has no code.
    code: Cow<'static, str>,
    /// Longitude and latitude.
    pub is_degrees: bool,
}

impl System {
    /// The system of GPS, and the default of the formats that have one.
    pub(super) fn wgs_84() -> Self {
        Self { code: "EPSG:4326".into(), is_degrees: true }
    }

    /// By its EPSG code. PostGIS writes 0 for an unknown one.
    pub fn of_srid(srid: u32) -> Option<Self> {
        let is_degrees =
            matches!(srid, 4120..=4216 | 4218..=4324 | 4490 | 4600..=4646 | 4657..=4765 | 6318 | 6668 | 7844);
        match srid {
            0 => None,
            4326 | 4979 => Some(Self::wgs_84()),
            _ => Some(Self { code: format!("EPSG:{srid}").into(), is_degrees }),
        }
    }

    /// From PROJJSON, or a text.
    pub fn of_json(crs: &Value) -> Option<Self> {
        if let Some(text) = crs.as_str() {
            return Self::of_text(text);
        }
        let flat = [&crs["components"][0], &crs["source_crs"], crs].into_iter().find(|part| part.is_object())?;
        let id = flat.get("id").unwrap_or(&flat["ids"][0]);
        let code = id["authority"].as_str().map(|authority| format!("{authority}:{}", id["code"]).replace('"', ""));
        let coded = code.and_then(|code| Self::of_text(&code));
        let is_degrees =
            flat["type"].as_str().map(|kind| kind == "GeographicCRS").or(coded.as_ref().map(|it| it.is_degrees));
        let code = coded.map(|coded| coded.code).or_else(|| Some(flat["name"].as_str()?.to_owned().into()));
        Some(Self { code: code.unwrap_or("a system without a name".into()), is_degrees: is_degrees? })
    }

    /// From a code such as `EPSG:3857`, `srid:3857` or a URN, or from WKT or PROJJSON.
    pub fn of_text(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.starts_with('{') {
            return Self::of_json(&serde_json::from_str(text).ok()?);
        }
        if let Some((kind, rest)) = text.split_once('[') {
            // The system's own code comes last, after those of its parts.
            let id = ["ID[", "AUTHORITY["].iter().find_map(|word| rest.rsplit_once(word)?.1.strip_suffix("]]"));
            let coded =
                id.filter(|id| !id.contains(']')).and_then(|id| Self::of_text(&id.replace('"', "").replace(',', ":")));
            let code = coded.map(|coded| coded.code).or_else(|| Some(rest.split('"').nth(1)?.to_owned().into()))?;
            return Some(Self { code, is_degrees: matches!(kind, "GEOGCRS" | "GEOGCS") });
        }
        let upper = text.to_uppercase();
        let code = upper.rsplit([':', '/']).next().filter(|code| !code.is_empty())?;
        match code.parse() {
            Ok(srid) if upper == code || upper.contains("EPSG") || upper.starts_with("SRID") => Self::of_srid(srid),
            _ if code.starts_with("CRS84") => Some(Self::wgs_84()),
            _ => Some(Self { is_degrees: matches!(code, "CRS83" | "CRS27"), code: upper.into() }),
        }
    }

    /// Refuses a system that is not the one of the `earlier` coordinates.
    pub fn check_beside(&self, earlier: &Self) -> Result<(), String> {
        let differs = || format!("it is in {self}, and earlier coordinates are in {earlier}: convert one to the other");
        (self.code == earlier.code).then_some(()).ok_or_else(differs)
    }

    /// Refuses a system that is not known to be in degrees.
    pub fn check_degrees(&self) -> Result<(), String> {
        let differs = || format!("it is in {self}, and longitude and latitude are needed: convert it to EPSG:4326");
        self.is_degrees.then_some(()).ok_or_else(differs)
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.80}", self.code.escape_debug().to_string())
    }
}
