//! Bar charts, as SVG.

use std::fmt::Write;

use crate::figures::{Samples, rounded};

const LINE: usize = 26;
const LABELS: f64 = 230.0;
const LONGEST_BAR: f64 = 420.0;

/// A title, and a bar for each name. Each group has a scale of its own.
pub(crate) type Group<'a> = (String, Vec<(&'a str, &'a Samples)>);

/// Bars end at medians, and a line through each spans the lowest and the highest.
pub(crate) fn bars(groups: &[Group<'_>]) -> Result<String, std::fmt::Error> {
    let (mut shapes, mut y) = (String::new(), 0);
    for (title, bars) in groups {
        y += LINE;
        writeln!(shapes, r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#)?;
        let top = bars.iter().map(|(_, samples)| samples.quantile(1.0)).fold(1.0, f64::max);
        for (name, samples) in bars {
            y += LINE;
            let [lowest, median, highest] =
                [0.0, 0.5, 1.0].map(|share| (samples.quantile(share) / top * LONGEST_BAR).round());
            let colour = if name.starts_with("Doggedly") { "#2f6fdb" } else { "#b3bac6" };
            writeln!(
                shapes,
                r##"<g transform="translate({LABELS} {y})"><text x="-10" text-anchor="end">{name}</text><rect y="-14" width="{median}" height="18" rx="2" fill="{colour}"/><path d="M{lowest} -5H{highest}" stroke="#1c2330"/><text x="{}">{}</text></g>"##,
                highest + 8.0,
                rounded(samples.median()),
            )?;
        }
        y += LINE / 2;
    }
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{}" font-family="sans-serif" font-size="13" fill="#1c2330">
<rect width="100%" height="100%" fill="#fff"/>
{shapes}</svg>
"##,
        y + LINE / 2
    ))
}
