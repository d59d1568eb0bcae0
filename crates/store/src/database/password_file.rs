//! `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password of the first line whose four fields are `wanted` or `*`. An error says why the file is not used.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(format!(
            "{} is not used, since others can read it; give it the mode 0600",
            path.display()
        ));
    }
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')) {
        let mut fields = fields(line);
        if fields.len() > 4
            && fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted)
        {
            return Ok(Some(fields.swap_remove(4)));
        }
    }
    Ok(None)
}

/// A backslash takes the next character as it is.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => field.push(letters.next().unwrap_or('\\')),
            ':' => fields.push(std::mem::take(&mut field)),
            letter => field.push(letter),
        }
    }
    fields.push(field);
    fields
}
