//! Repeated measurements, and how they are printed.

use std::path::Path;

use anyhow::Result;

use crate::plan::Plan;

/// The values that one figure took.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    /// The value below which this share of them lies.
    pub(crate) fn quantile(&self, share: f64) -> f64 {
        let mut values = self.0.clone();
        let rank = ((values.len() - 1) as f64 * share).round() as usize;
        *values.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    pub(crate) fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// How many times `other` it is, by their medians.
    pub(crate) fn against(&self, other: &Self) -> String {
        format!("{:.2} ×", self.median() / other.median())
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<Values: IntoIterator<Item = f64>>(values: Values) -> Self {
        Self(values.into_iter().collect())
    }
}

/// The median, with the lowest and the highest.
impl std::fmt::Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [median, lowest, highest] = [0.5, 0.0, 1.0].map(|share| rounded(self.quantile(share)));
        write!(f, "{median} ({lowest}–{highest})")
    }
}

/// Measures each subject once in every round, so that a slow minute of the machine falls on all alike.
pub(crate) async fn in_turns<Subject, const N: usize>(
    plan: &Plan,
    subjects: &[Subject; N],
    mut measure: impl AsyncFnMut(&Subject) -> Result<f64>,
) -> Result<[Samples; N]> {
    let mut all = subjects.each_ref().map(|_| Samples::default());
    for _ in 0..plan.rounds {
        for (subject, samples) in subjects.iter().zip(&mut all) {
            samples.add(measure(subject).await?);
        }
    }
    Ok(all)
}

/// Begins a table that compares this build with the one that `--against` names.
pub(crate) fn comparison_headings(figure: &str) {
    headings(&[figure, "This build", "The other", "Ratio"]);
}

/// Measures with each of the two binaries in turns, and prints a row of that table.
pub(crate) async fn comparison_row(
    plan: &Plan,
    other: &Path,
    name: &str,
    mut measure: impl AsyncFnMut(&Path) -> Result<f64>,
) -> Result<()> {
    if !plan.wants(name) {
        return Ok(());
    }
    let programs = [&plan.doggedly, other];
    let [this, other] = in_turns(plan, &programs, async |program| measure(program).await).await?;
    Ok(println!("| {name} | {this} | {other} | {} |", this.against(&other)))
}

/// To three digits, with commas between thousands.
pub(crate) fn rounded(value: f64) -> String {
    let magnitude = if value > 0.0 { value.log10().floor() as i32 } else { 2 };
    if magnitude < 2 {
        return format!("{value:.*}", (2 - magnitude).min(3) as usize);
    }
    let unit = 10_f64.powi(magnitude - 2);
    let mut digits = ((value / unit).round() * unit).to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|place| digits.insert(place, ','));
    digits
}

/// Begins a table.
pub(crate) fn headings(names: &[&str]) {
    println!("\n| {} |\n{}|", names.join(" | "), "|---".repeat(names.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_medians_with_their_range_to_three_digits() {
        let samples: Samples = [1_234_567.0, 0.25, 9_996.0, 12.34, 70_000.0].into_iter().collect();
        assert_eq!(samples.to_string(), "10,000 (0.250–1,230,000)");
        assert_eq!([0.0, 12.34, 123.4].map(rounded), ["0", "12.3", "123"]);
    }
}
