//! The map: its files, and the state that its script asks for. Only that script relies on the form of the state.

mod extent;
mod find;
mod places;
mod queries;
mod state;

use anyhow::{Context, Result, ensure};

pub use find::find;
pub use state::{Wanted, state};

#[derive(Clone, Copy)]
pub struct File {
    pub content_type: &'static str,
    pub text: &'static str,
}

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files!(
    "index.html" "style.css" "icon.svg" "api.js" "backdrop.js" "camera.js" "card.js" "dom.js" "dots.js" "editor.js"
    "events.js" "figures.js" "format.js" "gestures.js" "main.js" "motion.js" "panel.js" "scene.js" "search.js" "stage.js"
);

pub fn file(path: &str) -> Option<File> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix("/map/")? };
    let &(name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(File { content_type, text })
}

/// The page's Content-Security-Policy, under which it can reach no host but ours and that of the `tiles`.
pub fn policy(tiles: Option<&str>) -> Result<String> {
    let origin = tiles.map(origin).transpose()?.unwrap_or_default();
    Ok(format!(
        "default-src 'self'; img-src 'self' {origin}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ))
}

fn origin(tiles: &str) -> Result<String> {
    let wrong = "--tiles must be like https://HOST/{z}/{x}/{y}.png";
    let (scheme, rest) = tiles.split_once("://").context(wrong)?;
    let (host, path) = rest.split_once('/').context(wrong)?;
    let is_plain = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-:".contains(&byte));
    let has_parts = ["{z}", "{x}", "{y}"].iter().all(|part| path.contains(part));
    ensure!(matches!(scheme, "http" | "https") && is_plain && has_parts, wrong);
    Ok(format!("{scheme}://{host}"))
}
