//! Makes a *cause* of an error, by putting `*` for whatever differs between messages that have died of one thing.

use std::net::{IpAddr, SocketAddr};

/// A number that follows one of these words is an error's code, and no id. So is one after a longer word that ends so, such as `pgcode`.
const WORDS_BEFORE_A_CODE: [&str; 5] = ["code", "errno", "error", "sqlstate", "status"];
const LONGEST_CODE: usize = 6;
/// The classes of SQLSTATE that applications meet.
const SQL_CLASSES: [&str; 18] = [
    "08", "0A", "21", "22", "23", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57", "58",
    "P0", "XX",
];

/// An error without its ids, times and addresses. Short numbers, such as a status, and error codes stay.
pub(super) fn generalised(error: &str) -> String {
    without_ids(&without_addresses(error))
}

/// The pieces of a text, each a word that may be empty, and the one character after it, if there is one.
fn words(text: &str, is_in_word: fn(char) -> bool) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive(move |letter| !is_in_word(letter)).map(move |piece| {
        piece.split_at(piece.trim_end_matches(|letter| !is_in_word(letter)).len())
    })
}

fn without_addresses(error: &str) -> String {
    let mut text = String::new();
    for (word, after) in
        words(error, |letter| letter.is_alphanumeric() || "._%+-@:".contains(letter))
    {
        // A label may stand before it, as in `to:ada@example.com`, and after it the sentence's punctuation, or an arrow's start.
        let bare = word.trim_end_matches(['.', ':', '-']);
        let after_label = bare.split_once(':').map(|(_, rest)| rest);
        match [Some(bare), after_label].into_iter().flatten().find(|part| is_address(part)) {
            Some(address) => {
                text.extend([&bare[..bare.len() - address.len()], "*", &word[bare.len()..]])
            }
            None => text.push_str(word),
        }
        text.push_str(after);
    }
    text
}

fn is_address(word: &str) -> bool {
    let is_email = word.split_once('@').is_some_and(|(user, domain)| {
        !user.is_empty() && !user.contains(':') && domain.contains('.')
    });
    // Without a digit, `Abc::def` would pass for IPv6.
    let is_ip = word.contains(|letter: char| letter.is_ascii_digit())
        && (word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok());
    is_email || is_ip
}

fn without_ids(error: &str) -> String {
    let mut cause = String::new();
    let mut word_before = "";
    for (word, after) in words(error, |letter| letter.is_ascii_alphanumeric() || letter == '-') {
        let looks_like_id = word.len() > 3 && word.bytes().filter(u8::is_ascii_digit).count() > 1;
        let is_between_colons = (cause.is_empty() || cause.ends_with(": ")) && after == ":";
        let is_set_apart = is_between_colons || cause.ends_with(['(', '[']);
        let is_set_apart = is_set_apart || word_before.eq_ignore_ascii_case("state");
        let is_code = || follows_label(word, word_before) || (is_set_apart && is_sqlstate(word));
        cause.extend([if looks_like_id && !is_code() { "*" } else { word }, after]);
        if !word.is_empty() {
            word_before = word;
        }
    }
    cause
}

fn follows_label(word: &str, word_before: &str) -> bool {
    let label = word_before.to_ascii_lowercase();
    word.len() <= LONGEST_CODE && WORDS_BEFORE_A_CODE.iter().any(|known| label.ends_with(known))
}

fn is_sqlstate(word: &str) -> bool {
    word.len() == 5 && SQL_CLASSES.contains(&&word[..2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_times_and_addresses_do_not_split_a_cause() {
        for (error, cause) in [
            (
                "HTTP 500: order 23505 (9f1c2a7e-77aa) isn't utf-8 é at 2026-01-02T10",
                "HTTP 500: order * (*) isn't utf-8 é at *",
            ),
            ("550 <ada.l+x@example.com>: no such user", "550 <*>: no such user"),
            ("bounced to:zoë@mail.example.org.", "bounced to:*."),
            ("connect 10.0.0.7:5432: refused by 192.168.1.1.", "connect *: refused by *."),
            ("dial tcp [2001:db8::1]:443 from ::1", "dial tcp [*]:443 from *"),
            ("read tcp 10.0.0.1:53412->10.0.0.7:5432: reset", "read tcp *->*: reset"),
            ("error 4821377 for user 77012", "error * for user *"),
        ] {
            assert_eq!(generalised(error), cause);
        }
    }

    #[test]
    fn error_codes_and_names_do() {
        for error in [
            "duplicate key (SQLSTATE 23505)",
            "SQLSTATE[40001]: serialization failure",
            "ERROR:  40P01: deadlock detected",
            "23505: duplicate key value",
            "exit 1: 23505: duplicate key value",
            "could not serialize (40001)",
            "pgcode=23503, errno 1062, status: 1006",
            "Abc::def in @scope/pkg 1.2.3",
        ] {
            assert_eq!(generalised(error), error);
        }
    }
}
