//! How schedules are printed.

use anyhow::Result;
use doggedly_client::ScheduleInfo;

use crate::output::{self, Fields, relative, time};

fn when(schedule: &ScheduleInfo) -> String {
    match (&schedule.cron, &schedule.time_zone, schedule.every) {
        (Some(cron), Some(zone), _) => format!("{cron} in {zone}"),
        (_, _, Some(interval)) => format!("every {interval}"),
        _ => "-".into(),
    }
}

fn status(schedule: &ScheduleInfo) -> &'static str {
    match schedule.waits_for_room {
        _ if schedule.paused => "paused",
        Some(true) => "waiting, since its queue or the disk is full",
        _ => "running",
    }
}

pub(super) fn show(schedule: &ScheduleInfo) -> Result<()> {
    let mut fields = Fields::default();
    let origin = if schedule.from_config { " (set in the config file)" } else { "" };
    fields.add("schedule", format!("{}{origin}", schedule.name));
    fields.add("status", status(schedule));
    fields.add("when", when(schedule));
    fields.add("message", schedule.message.as_str());
    fields.add("missed", schedule.missed);
    fields.add("overlap", schedule.overlap);
    fields.add_if_some("last", schedule.last.map(time));
    fields.add_if_some("last id", schedule.last_id.as_ref());
    for (place, &tick) in schedule.next.iter().enumerate() {
        fields.add(if place == 0 { "next" } else { "" }, time(tick));
    }
    fields.print()
}

pub(super) fn list(schedules: &[ScheduleInfo]) -> Result<()> {
    if schedules.is_empty() {
        return output::say("the queue has no schedules; add one with `doggedly schedule set`");
    }
    let row = |schedule: &ScheduleInfo| {
        let next = schedule.next.first().filter(|_| !schedule.paused);
        vec![
            schedule.name.clone(),
            when(schedule),
            status(schedule).into(),
            schedule.last.map_or("-".into(), relative),
            next.copied().map_or("-".into(), relative),
        ]
    };
    output::headed("NAME WHEN STATUS LAST NEXT", schedules.iter().map(row))
}
