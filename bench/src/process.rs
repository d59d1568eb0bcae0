//! A server's process, in a folder and on a port of its own.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::postgres::free_port;

pub(crate) struct Process {
    pub(crate) port: u16,
    command: Command,
    child: Child,
    folder: TempDir,
}

impl Process {
    /// Starts `program` beside a file named `config`. There and in `arguments`, `PORT` stands for its port.
    pub(crate) fn start(program: impl AsRef<Path>, arguments: &str, config: &str) -> Result<Self> {
        Self::start_with(program, arguments, config, &[])
    }

    /// The same, with more variables in its environment.
    pub(crate) fn start_with(
        program: impl AsRef<Path>,
        arguments: &str,
        config: &str,
        variables: &[(&str, &Path)],
    ) -> Result<Self> {
        let (program, port, folder) = (program.as_ref(), free_port(), tempfile::tempdir()?);
        let [arguments, config] =
            [arguments, config].map(|text| text.replace("PORT", &port.to_string()));
        fs::write(folder.path().join("config"), config)?;
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(folder.path()).stdout(Stdio::null());
        command.envs(variables.iter().copied());
        let child =
            command.spawn().with_context(|| format!("{} can't be started", program.display()))?;
        Ok(Self { port, command, child, folder })
    }

    /// Ends it as `kill -9` does.
    pub(crate) fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        Ok(self.child.wait().map(drop)?)
    }

    /// Sends it SIGTERM, and waits for its end.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        while self.child.try_wait()?.is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    pub(crate) fn start_again(&mut self) -> Result<()> {
        Ok(self.child = self.command.spawn()?)
    }

    fn field(&self, file: &str, index: usize) -> Result<f64> {
        let fields = fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?;
        Ok(fields.split(' ').nth(index).context("the kernel tells less than it should")?.parse()?)
    }

    /// Its resident bytes.
    pub(crate) fn memory(&self) -> Result<f64> {
        Ok(self.field("statm", 1)? * rustix::param::page_size() as f64)
    }

    /// The most resident bytes that it has had.
    pub(crate) fn peak_memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
            .context("the server has ended")?;
        Ok(kibibytes.trim().parse::<f64>()? * 1024.0)
    }

    /// How many bytes it has had written to the disk, in whole pages.
    pub(crate) fn written(&self) -> Result<f64> {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.child.id()))?;
        let bytes = counts.lines().find_map(|line| line.strip_prefix("write_bytes: "));
        Ok(bytes.context("the kernel tells less than it should")?.parse()?)
    }

    /// The time that it has had on all cores.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        let ticks = self.field("stat", 13)? + self.field("stat", 14)?;
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    /// The summed length of the files in a folder of its own.
    pub(crate) fn disk(&self, folder: &str) -> Result<f64> {
        let files = fs::read_dir(self.folder.path().join(folder))?;
        Ok(files.filter_map(|file| file.ok()?.metadata().ok()).map(|file| file.len() as f64).sum())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.kill());
    }
}
