//! Reads the kernel's totals of processor time, disk traffic and network traffic.

use std::path::Path;
use std::time::Instant;

use procfs::{CurrentSI, KernelStats};

const SECTOR_BYTES: u64 = 512;

/// The totals since the machine started. A total that cannot be read is zero.
#[derive(Clone, Copy)]
pub(super) struct Counters {
    pub at: Instant,
    pub cpu: CpuTicks,
    pub disk: Traffic,
    pub network: Traffic,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CpuTicks {
    pub busy: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Counters {
    pub fn read() -> Self {
        Self {
            cpu: cpu_ticks(),
            disk: disk_traffic(),
            network: network_traffic(),
            at: Instant::now(),
        }
    }
}

fn cpu_ticks() -> CpuTicks {
    let Ok(KernelStats { total: cpu, .. }) = KernelStats::current() else {
        return CpuTicks::default();
    };
    let busy = cpu.user + cpu.nice + cpu.system + cpu.irq.unwrap_or(0) + cpu.softirq.unwrap_or(0);
    let idle = cpu.idle + cpu.iowait.unwrap_or(0) + cpu.steal.unwrap_or(0);
    CpuTicks {
        busy,
        total: busy + idle,
    }
}

/// Only hardware is counted, since partitions, RAID sets, bridges and bonds would count the same
/// bytes again.
fn is_hardware(class_folder: &str, name: &str) -> bool {
    Path::new(class_folder).join(name).join("device").exists()
}

fn disk_traffic() -> Traffic {
    let mut traffic = Traffic::default();
    for disk in procfs::diskstats().unwrap_or_default() {
        if is_hardware("/sys/block", &disk.name) {
            traffic.bytes_read += disk.sectors_read * SECTOR_BYTES;
            traffic.bytes_written += disk.sectors_written * SECTOR_BYTES;
        }
    }
    traffic
}

fn network_traffic() -> Traffic {
    let all_links = procfs::net::dev_status().unwrap_or_default();
    let (hardware_links, virtual_links): (Vec<_>, Vec<_>) = all_links
        .into_values()
        .filter(|link| link.name != "lo")
        .partition(|link| is_hardware("/sys/class/net", &link.name));
    // A container has no hardware.
    let links = if hardware_links.is_empty() {
        virtual_links
    } else {
        hardware_links
    };
    Traffic {
        bytes_read: links.iter().map(|link| link.recv_bytes).sum(),
        bytes_written: links.iter().map(|link| link.sent_bytes).sum(),
    }
}
