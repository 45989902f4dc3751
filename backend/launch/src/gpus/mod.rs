//! What a task gets of its node's graphics cards: their device files, the software that drives them,
//! and the variables that name them.
//!
//! The variables are only hints. A task cannot use another card, because it cannot open that card's
//! device file.

pub(crate) mod cuda_test;
mod software;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_sandbox::Passthrough;

pub use software::CudaSoftware;

/// The first of each maker's files exists wherever its driver is loaded.
const NVIDIA_CONTROL_DEVICES: [&str; 3] =
    ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
const AMD_CONTROL_DEVICES: [&str; 1] = ["/dev/kfd"];

/// The drivers' libraries look in these folders for their kernel modules and for the cards' buses.
const SYSFS_FOLDERS: [&str; 8] = [
    "/sys/devices",
    "/sys/bus/pci",
    "/sys/dev/char",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/module/nvidia",
    "/sys/module/nvidia_uvm",
    "/sys/module/amdgpu",
];

/// The software through which programs use a card.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuPlatform {
    Cuda,
    Rocm,
}

impl GpuPlatform {
    /// Returns the variable that lists the cards which a program is to use.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA_VISIBLE_DEVICES",
            Self::Rocm => "ROCR_VISIBLE_DEVICES",
        }
    }

    /// Returns the devices that all of the platform's cards share.
    fn control_devices(self) -> &'static [&'static str] {
        match self {
            Self::Cuda => &NVIDIA_CONTROL_DEVICES,
            Self::Rocm => &AMD_CONTROL_DEVICES,
        }
    }
}

/// A card, as a sandbox needs to know it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GpuDevice {
    pub id: String,
    pub path: PathBuf,
    pub platform: GpuPlatform,
}

/// What one task may and may not use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct GpuAccess {
    /// The task's own cards, in the order of their buses.
    pub cards: Vec<GpuDevice>,
    /// The device files of the node's other cards.
    pub withheld: Vec<PathBuf>,
    pub software: CudaSoftware,
}

impl GpuAccess {
    pub(crate) fn count(&self, platform: GpuPlatform) -> usize {
        self.cards
            .iter()
            .filter(|card| card.platform == platform)
            .count()
    }

    fn platforms(&self) -> impl Iterator<Item = GpuPlatform> {
        [GpuPlatform::Cuda, GpuPlatform::Rocm]
            .into_iter()
            .filter(|&platform| self.count(platform) > 0)
    }

    /// `mount_points` is as in [`Passthrough`].
    pub(crate) fn passthrough(&self, mount_points: PathBuf) -> Passthrough {
        let control_devices = self
            .platforms()
            .flat_map(GpuPlatform::control_devices)
            .map(PathBuf::from);
        Passthrough {
            devices: self
                .cards
                .iter()
                .map(|card| card.path.clone())
                .chain(control_devices)
                .collect(),
            withheld: self.withheld.clone(),
            software: self.software.host_paths(),
            sysfs: if self.cards.is_empty() {
                &[]
            } else {
                &SYSFS_FOLDERS
            },
            mount_points,
        }
    }

    /// Returns the ids of the task's cards, with commas between them, if it has any.
    pub(crate) fn ids(&self) -> Option<String> {
        let ids: Vec<&str> = self.cards.iter().map(|card| card.id.as_str()).collect();
        (!ids.is_empty()).then(|| ids.join(","))
    }

    /// Returns the variables that number the cards. A program counts only the cards that it can
    /// open, so the numbers start at 0 on every node.
    pub(crate) fn numbering(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        for platform in self.platforms() {
            let numbers: Vec<String> = (0..self.count(platform))
                .map(|number| number.to_string())
                .collect();
            variables.push((platform.variable(), numbers.join(",")));
        }
        if self.count(GpuPlatform::Cuda) > 0 {
            variables.push(("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()));
        }
        variables
    }
}

/// Returns whether the caller's sandbox has been given a real card. Only init can trust the answer,
/// and only before it has started anything.
pub(crate) fn is_driver_present() -> bool {
    [NVIDIA_CONTROL_DEVICES[0], AMD_CONTROL_DEVICES[0]]
        .iter()
        .any(|device| Path::new(device).exists())
}
