//! Finds and reads NVIDIA's cards through NVML, the library that comes with their driver.
//!
//! A card's index, and the number in the name of its device file, need not agree, and both can change.
//! So cards are known by their UUIDs.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::{Command, Stdio};

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use skep_launch::GpuPlatform;
use skep_model::{Gpu, GpuReading};

use super::Card;

/// The library stays open, so that the driver need not wake the cards again for each job.
pub(super) struct Nvidia(ManuallyDrop<Nvml>);

struct Memory {
    total_mb: u64,
    used_mb: u64,
}

impl Nvidia {
    /// Returns `None` on a machine that has no working driver.
    pub fn open(warnings: &mut Vec<String>) -> Option<Self> {
        match Nvml::init() {
            Ok(nvml) => {
                load_memory_module();
                return Some(Self(ManuallyDrop::new(nvml)));
            }
            // Distributions install the library with other packages, also where there is no card.
            Err(NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded) => {}
            Err(error) => warnings.push(format!(
                "NVIDIA's driver does not start ({error}), so none of its cards is \
                 offered. Check it with nvidia-smi, and restart the worker."
            )),
        }
        None
    }

    fn devices(&self) -> impl Iterator<Item = (u32, Result<Device<'_>, NvmlError>)> {
        (0..self.0.device_count().unwrap_or(0)).map(|index| (index, self.0.device_by_index(index)))
    }

    /// Returns the cards that jobs can use whole, each with its index.
    pub fn cards(&self, warnings: &mut Vec<String>) -> Vec<(usize, Card)> {
        let mut cards = Vec::new();
        for (index, device) in self.devices() {
            if device.as_ref().is_ok_and(is_partitioned) {
                warnings.push(format!(
                    "NVIDIA's card {index} is not offered, since it is in MIG mode."
                ));
                continue;
            }
            match device.and_then(|device| self.describe(&device)) {
                Ok(card) => cards.push((index as usize, card)),
                // The worker's cgroup keeps it from another job's card.
                Err(NvmlError::NoPermission) => {}
                Err(error) => warnings.push(format!(
                    "NVIDIA's card {index} is not offered, since it cannot be read ({error})."
                )),
            }
        }
        cards
    }

    fn describe(&self, device: &Device) -> Result<Card, NvmlError> {
        let gpu = Gpu {
            id: device.uuid()?,
            model: Gpu::model_from(&device.name()?),
            memory_mb: self.memory(device).map(|memory| memory.total_mb),
        };
        Ok(Card {
            gpu,
            device: format!("/dev/nvidia{}", device.minor_number()?).into(),
            platform: GpuPlatform::Cuda,
        })
    }

    /// Returns the readings of the cards that are there, by their UUIDs.
    pub fn readings(&self) -> HashMap<String, GpuReading> {
        let readings = self
            .devices()
            .filter_map(|(_, device)| self.read(&device.ok()?));
        readings
            .map(|reading| (reading.id.clone(), reading))
            .collect()
    }

    fn read(&self, device: &Device) -> Option<GpuReading> {
        let load = match device.utilization_rates() {
            Ok(rates) => Some(rates.gpu.min(100) as f32 / 100.0),
            Err(NvmlError::GpuLost | NvmlError::ResetRequired) => return None,
            Err(_) => None,
        };
        Some(GpuReading {
            id: device.uuid().ok()?,
            load,
            memory_used_mb: self.memory(device).map(|memory| memory.used_mb),
        })
    }

    fn memory(&self, device: &Device) -> Option<Memory> {
        let (total, used) = match device.memory_info() {
            Ok(memory) => (memory.total, memory.used),
            Err(_) => self.memory_of_older_driver(device)?,
        };
        Some(Memory {
            total_mb: total >> 20,
            used_mb: used >> 20,
        })
    }

    /// Drivers before 510 have only the first version of the call. Returns the total and the used
    /// bytes.
    #[allow(unsafe_code)]
    fn memory_of_older_driver(&self, device: &Device) -> Option<(u64, u64)> {
        let get_memory = self.0.lib().nvmlDeviceGetMemoryInfo.as_ref().ok()?;
        // SAFETY: the structure holds three integers, and the handle is from this library.
        unsafe {
            let mut memory = std::mem::zeroed();
            let status = get_memory(device.handle(), &raw mut memory);
            (status == 0).then_some((memory.total, memory.used))
        }
    }
}

fn is_partitioned(device: &Device) -> bool {
    device.mig_mode().is_ok_and(|mode| mode.current != 0)
}

/// CUDA has NVIDIA's setuid helper load this module when it is first needed. That cannot work in a
/// sandbox. If it fails here, `skep doctor` finds that CUDA does not start.
fn load_memory_module() {
    if Path::new("/dev/nvidiactl").exists() && !Path::new("/dev/nvidia-uvm").exists() {
        let _ = Command::new("nvidia-modprobe")
            .args(["-u", "-c0"])
            .stdin(Stdio::null())
            .status();
    }
}
