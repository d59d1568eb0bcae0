//! Reads the files that hold settings and secrets.

use std::path::Path;

use doggedly_log::MasterKey;
use zeroize::Zeroizing;

pub(super) fn read_text(path: &Path) -> Result<Zeroizing<String>, String> {
    let text =
        Zeroizing::new(std::fs::read_to_string(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => "it is not UTF-8; save it as that".into(),
            _ => error.to_string(),
        })?);
    Ok(text.trim_start_matches('\u{feff}').to_string().into())
}

/// Reads a master key's file.
pub fn read_key(path: &Path) -> Result<MasterKey, String> {
    let key = read_text(path).and_then(|text| text.parse().map_err(String::from));
    key.map_err(|cause| format!("{}: {cause}", path.display()))
}
