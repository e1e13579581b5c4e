//! What the kernel says of a process.

use std::fs;

use anyhow::{Context, Result};

/// A line of `/proc/PID/status`, such as `VmRSS`.
pub(crate) fn memory_mib(process: u32, field: &str) -> Result<f64> {
    let status = read(process, "status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(line.with_context(|| format!("process {process} has ended"))?.trim().parse::<f64>()? / 1024.0)
}

pub(crate) fn read(process: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{process}/{file}");
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}
