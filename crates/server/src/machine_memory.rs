//! How much memory this process has, and may have, as Linux tells it.

use std::fs;
use std::path::Path;

use doggedly_engine::MemoryLimit;
use doggedly_wire::Size;

/// Less would not hold an empty server and its requests.
const SMALLEST: Size = Size(32 << 20);

/// The setting `max_memory`, or else four fifths of what there is. The rest is for requests, and for the kernel's cache of bodies.
pub(crate) fn limit(setting: Option<Size>) -> Result<Option<MemoryLimit>, String> {
    if setting.is_some_and(|size| size.0 < SMALLEST.0) {
        return Err(format!("max_memory: give at least {SMALLEST}"));
    }
    if setting.is_some() && resident().is_none() {
        return Err("max_memory: this system doesn't tell a process its size in /proc/self/status; remove it".into());
    }
    let bytes = setting.map(|size| size.0).or_else(|| Some(available(Path::new("/"))? / 5 * 4));
    Ok(bytes.map(|bytes| MemoryLimit { bytes, read_resident: resident }))
}

/// Without the pages of files, which the kernel can take back.
fn resident() -> Option<u64> {
    kibibytes_in(Path::new("/proc/self/status"), "RssAnon:")
}

/// The least of the machine's memory, and the limits of this process's control group and of those above it.
fn available(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let own_group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let mounted = root.join("sys/fs/cgroup");
    let of_version_2 =
        Path::new(own_group).ancestors().map(|group| mounted.join(group).join("memory.max"));
    let files = of_version_2.chain([mounted.join("memory/memory.limit_in_bytes")]);
    // A group with no limit says `max`.
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain(kibibytes_in(&root.join("proc/meminfo"), "MemTotal:")).min()
}

/// The bytes in a line such as `MemTotal:  1024 kB`.
fn kibibytes_in(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let number = text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
    Some(number.trim().parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_counts_wherever_it_is_set() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(available(root.path()), None);
        for (file, text, expected) in [
            ("proc/meminfo", "MemTotal:       8 kB\nMemFree: 1 kB\n", 8192),
            ("proc/self/cgroup", "0::/system.slice/doggedly.service\n", 8192),
            ("sys/fs/cgroup/system.slice/doggedly.service/memory.max", "max\n", 8192),
            ("sys/fs/cgroup/system.slice/memory.max", "7000\n", 7000),
            ("sys/fs/cgroup/memory.max", "6000\n", 6000),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n", 5000),
        ] {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
            assert_eq!(available(root.path()), Some(expected));
        }
    }
}
