//! The little that must be known of an SQL expression before the database is asked: the names in it, and
//! where the items of a list end.

/// A name or a keyword, as the database reads it: in lower case unless it was quoted.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub(crate) name: String,
    /// Whether a parenthesis follows, as after the name of a function.
    pub(crate) is_call: bool,
    /// Whether a dot and another name follow, as after the name of a table.
    pub(crate) is_qualifier: bool,
}

enum Token {
    Word(String),
    Text,
    Sign(char),
}

/// Each token with the offset at which it begins.
fn tokens(sql: &str) -> Vec<(usize, Token)> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$';
    let mut tokens = Vec::new();
    let mut letters = sql.char_indices().peekable();
    while let Some((offset, first)) = letters.next() {
        if first == '\'' || first == '"' {
            let mut content = String::new();
            while let Some((_, letter)) = letters.next() {
                // A quote is written twice to stand for itself.
                if letter == first && letters.next_if(|(_, next)| *next == first).is_none() {
                    break;
                }
                content.push(letter);
            }
            tokens.push((offset, if first == '"' { Token::Word(content) } else { Token::Text }));
        } else if is_in_word(first) {
            let mut word = String::from(first);
            while let Some((_, letter)) = letters.next_if(|(_, next)| is_in_word(*next)) {
                word.push(letter);
            }
            tokens.push((offset, Token::Word(word.to_ascii_lowercase())));
        } else if !first.is_whitespace() {
            tokens.push((offset, Token::Sign(first)));
        }
    }
    tokens
}

/// The names and keywords in an expression, outside its strings.
pub(crate) fn words(sql: &str) -> Vec<Word> {
    let mut words = Vec::new();
    let tokens: Vec<Token> = tokens(sql).into_iter().map(|(_, token)| token).collect();
    for (place, token) in tokens.iter().enumerate() {
        if let Token::Word(name) = token {
            let rest = &tokens[place + 1..];
            words.push(Word {
                name: name.clone(),
                is_call: matches!(rest, [Token::Sign('('), ..]),
                is_qualifier: matches!(rest, [Token::Sign('.'), Token::Word(_), ..]),
            });
        }
    }
    words
}

/// The parts of a name such as `shop."Events"`, or `None` if the text is anything more.
pub(crate) fn name_parts(sql: &str) -> Option<Vec<String>> {
    let tokens = tokens(sql);
    if tokens.len().is_multiple_of(2) {
        return None;
    }
    let mut parts = Vec::new();
    for (place, (_, token)) in tokens.into_iter().enumerate() {
        match (place % 2, token) {
            (0, Token::Word(part)) => parts.push(part),
            (1, Token::Sign('.')) => {}
            _ => return None,
        }
    }
    Some(parts)
}

/// The items of a list such as `a, f(b, c)`. The list may stand in parentheses.
pub(crate) fn items(sql: &str) -> Vec<&str> {
    let sql = sql.trim();
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut first_closing = None;
    for (offset, token) in tokens(sql) {
        match token {
            Token::Sign('(' | '[') => depth += 1,
            Token::Sign(')' | ']') => {
                depth -= 1;
                if depth == 0 {
                    first_closing.get_or_insert(offset);
                }
            }
            Token::Sign(',') if depth == 0 => {
                items.push(sql[start..offset].trim());
                start = offset + 1;
            }
            _ => {}
        }
    }
    let is_in_parentheses = sql.starts_with('(') && first_closing == Some(sql.len() - 1);
    if is_in_parentheses {
        return self::items(&sql[1..sql.len() - 1]);
    }
    items.push(sql[start..].trim());
    items
}

/// A name, quoted so that the database reads it as it is.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_outside_strings_and_in_the_case_that_the_database_reads() {
        let found = words(r#"Concat ('it''s now()', "Say ""hi""", t.Größe)"#);
        let names: Vec<_> = found.iter().map(|word| (word.name.as_str(), word.is_call)).collect();
        assert_eq!(
            names,
            [("concat", true), ("Say \"hi\"", false), ("t", false), ("größe", false)]
        );
    }

    #[test]
    fn a_list_is_split_at_its_own_commas() {
        assert_eq!(items(" stream , seq "), ["stream", "seq"]);
        assert_eq!(items(r#"("a,b", f(c, ','))"#), [r#""a,b""#, "f(c, ',')"]);
        assert_eq!(items("(a) + (b)"), ["(a) + (b)"]);
    }

    #[test]
    fn only_a_name_has_parts() {
        assert_eq!(name_parts(r#"Shop."Events""#).unwrap(), ["shop", "Events"]);
        for text in ["", "a.", "a b", "a; DROP TABLE b", "'a'"] {
            assert_eq!(name_parts(text), None, "{text}");
        }
    }
}
