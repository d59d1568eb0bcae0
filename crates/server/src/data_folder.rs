//! The embedded log's folder: opening it, and making sure that a start leaves no message behind in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use doggedly_engine::MetricsSource;
use doggedly_log::{Folder, Options};
use doggedly_store::{Embedded, live_messages_in};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::config::Config;

/// Its methods read the whole log, and block meanwhile.
pub(crate) struct DataFolder {
    path: PathBuf,
    options: Options,
    encryption_is_chosen: bool,
    must_be_mounted: bool,
}

impl DataFolder {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            path: std::path::absolute(&config.data).unwrap_or_else(|_| config.data.clone()),
            options: config.storage.clone(),
            encryption_is_chosen: config.encryption_is_chosen,
            must_be_mounted: config.data_must_be_mounted,
        }
    }

    /// Refuses a folder that must be a mount, and is none.
    pub(crate) fn check_mount(&self) -> Result<(), String> {
        if self.must_be_mounted && self.is_on_the_root_file_system() {
            return Err(format!(
                "{0} is no mount, so its messages would go with this container; add -v doggedly:{0}, or give --store",
                self.path.display()
            ));
        }
        Ok(())
    }

    /// Opens the log, or begins one.
    pub(crate) fn open(mut self) -> Result<Embedded, String> {
        self.check_mount()?;
        if self.path.join(doggedly_store::UNFINISHED_SALVAGE).exists() {
            let path = self.path.display();
            return Err(format!(
                "{path} is from a salvage that didn't finish; remove it, and salvage again"
            ));
        }
        // Or forgetting the config file once would decrypt the whole log, with a key that happens to lie here.
        self.options.key.take_if(|_| !self.encryption_is_chosen);
        let folder = Folder::create(&self.path).map_err(|error| error.to_string())?;
        let is_new = !Folder::has_log(&self.path).map_err(|error| error.to_string())?;
        let store =
            Embedded::open(Arc::new(folder), self.options).map_err(|error| error.to_string())?;
        if is_new {
            tracing::info!("created a new, empty store in {}", self.path.display());
        }
        Ok(store)
    }

    fn is_on_the_root_file_system(&self) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
        self.path.ancestors().find_map(device) == device(Path::new("/"))
    }

    /// Refuses a start on PostgreSQL while this folder has messages to deliver.
    pub(crate) fn refuse_to_leave_messages(self) -> Result<(), String> {
        let state = match live_messages_in(&self.path, self.options) {
            Ok(0) => return Ok(()),
            Ok(1) => "holds a live message".into(),
            Ok(count) => format!("holds {count} live messages"),
            Err(error) => format!("may hold live messages ({error})"),
        };
        Err(format!(
            "the folder {path} {state}, which --store would leave unsent. To take them along, serve that folder, run \
             `doggedly export > backup.jsonl` and stop it. Then set the folder aside, as by `mv {path} {path}.old`, \
             start with --store, and run `doggedly import backup.jsonl`",
            path = self.path.display()
        ))
    }
}

/// The free space beside the folder at this path.
#[derive(Debug)]
pub(crate) struct FreeSpace(pub(crate) PathBuf);

impl MetricsSource for FreeSpace {
    fn register(&self, registry: &mut Registry) {
        if let Ok(disk) = rustix::fs::statvfs(&self.0) {
            let free = ConstGauge::new(disk.f_bavail as f64 * disk.f_frsize as f64);
            registry.register("disk_free_bytes", "Space left on the embedded log's disk", free);
        }
    }
}
