//! Databases whose encoding is not UTF-8.
//!
//! Text always travels as UTF-8, and PostgreSQL converts it. That fails for a character that the database's
//! encoding doesn't have, and for stored bytes that stand for no character.

use doggedly_store::database::Connection;
use tokio_postgres::error::SqlState;

use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Utf8,
    /// `SQL_ASCII`, which stores any bytes, and counts each byte as a character.
    Bytes,
    /// One such as `LATIN1`, which has only some of Unicode's characters.
    Other,
}

impl Encoding {
    pub(super) async fn of(connection: &Connection) -> Result<Self> {
        let row =
            connection.query_typed_one("SELECT current_setting('server_encoding')", &[]).await?;
        Ok(match row.get(0) {
            "UTF8" => Self::Utf8,
            "SQL_ASCII" => Self::Bytes,
            _ => Self::Other,
        })
    }

    /// Text for people that the database can store. If the encoding may lack a character, all that is not ASCII
    /// becomes escapes.
    pub(super) fn storable(self, text: &str) -> String {
        let mut storable = String::new();
        for character in text.chars() {
            if self == Self::Other && !character.is_ascii() {
                storable.extend(character.escape_unicode());
            } else {
                storable.push(character);
            }
        }
        storable
    }

    /// SQL for a text that is whole if it is within `limit` bytes. A much longer text is not sent whole, but what
    /// is sent is still past the limit.
    pub(super) fn bounded(self, text: &str, limit: usize) -> String {
        let past_limit = limit + 1;
        match self {
            Self::Utf8 | Self::Other => format!("left({text}, {past_limit})"),
            // Here `left` could cut a character in two, and the error would then blame the encoding.
            Self::Bytes => format!(
                "CASE WHEN octet_length({text}) > {limit} THEN repeat('?', {past_limit}) ELSE {text} END"
            ),
        }
    }
}

/// Whether a statement failed on text that can't be converted.
pub(super) fn is_of_conversion(error: &tokio_postgres::Error) -> bool {
    matches!(
        error.code(),
        Some(&SqlState::CHARACTER_NOT_IN_REPERTOIRE | &SqlState::UNTRANSLATABLE_CHARACTER)
    )
}

/// Deletes the cancels whose queue or tag can't be converted to UTF-8, and which therefore match no message.
///
/// Such a cancel fails each pass that reads it. A pass that fails is followed by a new session, which calls this.
pub(super) async fn delete_unreadable_cancels(connection: &Connection) -> Result<()> {
    let delete = "DO $$
        DECLARE
            cancel record;
        BEGIN
            FOR cancel IN SELECT id, queue, tag FROM doggedly.outbox_cancels LOOP
                BEGIN
                    PERFORM convert_to(cancel.queue, 'UTF8'), convert_to(cancel.tag, 'UTF8');
                EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
                    DELETE FROM doggedly.outbox_cancels WHERE id = cancel.id;
                END;
            END LOOP;
        END $$";
    Ok(connection.batch_execute(delete).await?)
}
