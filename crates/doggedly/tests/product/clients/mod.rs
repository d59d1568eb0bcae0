//! One suite of scenarios, over the workers and clients of all languages.
//!
//! Each language has a program that takes these arguments:
//!
//! - `work CONCURRENCY GRACE stopped|drained` serves the messages of type `known` in the queues `a` and `b`. The handler adds the
//!   message's id to the file `started`. The body `fail` fails. `hold` waits until there is a file `release`, or until the
//!   handler is told to stop. `stuck` heeds only the latter. `spin` is as `hold`, but never yields.
//! - `send COUNT` sends the bodies 0 to COUNT − 1 to `a` at the same time, and prints their ids.
//!
//! For Rust, those are `doggedly work`, and the client within the test.

mod program;
mod readme;
mod scenarios;

use self::program::Language;

macro_rules! in_each_language {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use super::{Language, scenarios};

            #[tokio::test]
            async fn python() {
                scenarios::$scenario(Language::Python).await;
            }

            #[tokio::test]
            async fn async_python() {
                scenarios::$scenario(Language::AsyncPython).await;
            }

            #[tokio::test]
            async fn typescript() {
                scenarios::$scenario(Language::TypeScript).await;
            }

            #[tokio::test]
            async fn rust() {
                scenarios::$scenario(Language::Rust).await;
            }
        }
    )*};
}

in_each_language![
    work_that_ends_while_the_server_is_killed_is_reported_afterwards,
    a_worker_goes_on_at_another_node_when_its_own_is_killed,
    a_lease_is_extended_at_another_node_when_its_own_is_frozen,
    a_handler_is_told_of_a_lost_lease,
    a_handler_is_told_of_a_cancel,
    a_handler_that_never_yields_keeps_its_lease,
    on_sigterm_work_may_finish_and_the_rest_is_handed_back,
    a_report_whose_reply_is_lost_is_repeated,
    so_is_one_that_meets_a_proxys_own_page,
    a_send_whose_reply_is_lost_is_repeated_and_not_doubled,
    an_unknown_type_waits_and_a_failure_ends_no_worker,
    a_drain_waits_for_its_retries_though_what_it_passed_over_is_gone,
    a_drain_waits_for_a_follow_up_that_is_on_its_way,
    it_holds_only_what_it_runs_and_extends_and_reports_all_together,
    no_report_waits_behind_a_long_poll,
    a_wrong_token_or_no_server_ends_it_at_once,
];
