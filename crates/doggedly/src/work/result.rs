//! A command's standard output as its message's result.

use clap::ValueEnum;
use doggedly_client::{RawJson, Size, Verdict, limits};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;

/// How a command's output is read.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ResultForm {
    /// As one string, without its last line break
    Text,
    /// As JSON
    Json,
}

/// Keeps a little more than a result can be. The rest is read too, so that the command is not held up.
pub(super) async fn read_output(mut stdout: ChildStdout, output: &mut Vec<u8>) {
    let _ = (&mut stdout).take(limits::RESULT_BYTES as u64 + 1).read_to_end(output).await;
    let _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await;
}

impl ResultForm {
    /// The verdict on a command that has succeeded with this output. No output is no result.
    pub(super) fn verdict(self, output: Vec<u8>) -> Verdict {
        if output.is_empty() {
            return Verdict::done();
        }
        match self.read(output) {
            Ok(result) => Verdict::done().with_result(result),
            Err(cause) => Verdict::failed(format!("the command's output is no result: {cause}")),
        }
    }

    fn read(self, output: Vec<u8>) -> Result<RawJson, String> {
        if output.len() > limits::RESULT_BYTES {
            return Err(format!(
                "it is longer than the limit of {}",
                Size(limits::RESULT_BYTES as u64)
            ));
        }
        let text = String::from_utf8(output).map_err(|_| "it is not UTF-8")?;
        let result = match self {
            Self::Text => RawJson::new(&text.strip_suffix('\n').unwrap_or(&text)),
            Self::Json => RawJson::from_text(text),
        };
        result.map_err(|error| format!("it is not JSON: {error}"))
    }
}
