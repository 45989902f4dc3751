//! Reads processor time from `/proc`.

use procfs::FromRead;
use procfs::process::Stat;

pub(crate) fn ticks_to_ms(ticks: u64) -> u64 {
    ticks * 1000 / procfs::ticks_per_second()
}

/// Returns the processor time of all descendants of this process that have been waited for.
pub(crate) fn children_cpu_ms() -> u64 {
    match Stat::from_file("/proc/self/stat") {
        Ok(stat) => ticks_to_ms((stat.cutime + stat.cstime) as u64),
        Err(_) => 0,
    }
}
