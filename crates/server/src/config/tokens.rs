//! The `[[tokens]]` of the config file.

use std::path::{Path, PathBuf};

use doggedly_api::{Scope, Tokens};
use doggedly_wire::lenient::AnyCase;
use doggedly_wire::limits::check_queue_pattern;
use serde::Deserialize;

use super::text::read_text;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    token: Option<String>,
    token_file: Option<PathBuf>,
    access_key: Option<String>,
    scopes: Vec<AnyCase<Scope>>,
    queues: Option<Vec<String>>,
}

pub(super) fn read(sections: Vec<Section>, folder: &Path) -> Result<Tokens, String> {
    let mut tokens = Tokens::default();
    for (index, section) in sections.into_iter().enumerate() {
        add(&mut tokens, section, folder).map_err(|cause| format!("tokens[{index}]{cause}"))?;
    }
    Ok(tokens)
}

fn add(tokens: &mut Tokens, section: Section, folder: &Path) -> Result<(), String> {
    let text = match (section.token, section.token_file.map(|path| folder.join(path))) {
        (Some(token), None) => token.into(),
        (None, Some(path)) => {
            read_text(&path).map_err(|cause| format!(".token_file: {}: {cause}", path.display()))?
        }
        _ => return Err(": give either token or token_file".into()),
    };
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(": a token is one word of visible ASCII characters".into());
    }
    if section.scopes.is_empty() {
        return Err(".scopes: name at least one of send, work, read, operate and admin".into());
    }
    if section.queues.as_ref().is_some_and(Vec::is_empty) {
        return Err(".queues: name at least one, or leave this out for all queues".into());
    }
    for pattern in section.queues.iter().flatten() {
        check_queue_pattern(pattern).map_err(|cause| format!(".queues: {cause}"))?;
    }
    if !tokens.add(token, section.scopes.iter().map(|scope| scope.0).collect(), section.queues) {
        return Err(": the same token is given twice".into());
    }
    if let Some(access_key) = section.access_key {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if access_key.is_empty() || !access_key.bytes().all(is_allowed) {
            return Err(".access_key: use only A-Z a-z 0-9 . _ -".into());
        }
        if access_key == token {
            return Err(
                ".access_key: it is sent in the clear, so it must differ from the token".into()
            );
        }
        if !tokens.add_access_key(access_key, token) {
            return Err(".access_key: another token has the same".into());
        }
    }
    Ok(())
}
