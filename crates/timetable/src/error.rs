/// Why there is no such timetable. The text starts with the name of the field that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The expression can't be read.
    #[error(
        "cron: {expression:?} is no cron expression ({cause}); write five fields, or six with seconds first, \
         such as \"30 2 * * MON-FRI\", or a name such as \"@daily\""
    )]
    Malformed {
        /// As it was given.
        expression: String,
        /// What the parser says.
        cause: String,
    },
    /// The expression names only dates that don't exist.
    #[error(
        "cron: {0:?} can never fire, since no month that it names has such a day; for a month's last day, write L"
    )]
    NeverFires(String),
    /// A step is larger than its field.
    #[error(
        "cron: {0:?} steps past the end of its field, and would fire more often than it says; use every, as in every = \"90m\""
    )]
    StepTooLarge(String),
    /// There is no zone of this name.
    #[error(
        "time_zone: {0:?} is not a known zone; use a name such as \"Europe/Berlin\" or \"UTC\""
    )]
    UnknownZone(String),
    /// The interval is under a second.
    #[error("every: it must be at least 1s")]
    TooOften,
}
