//! Finds and reads AMD's cards in sysfs, where the kernel's KFD driver lists those that can compute.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use skep_launch::GpuPlatform;
use skep_model::{Gpu, GpuReading};

use super::Card;

const TOPOLOGY: &str = "sys/class/kfd/kfd/topology/nodes";

pub(super) struct AmdCard {
    pub card: Card,
    /// The card's folder in sysfs, which goes when the card does.
    folder: PathBuf,
}

fn read_number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// Returns a name such as `gfx90a` for a version such as 90010.
fn architecture(version: u64) -> String {
    format!(
        "gfx{}{:x}{:x}",
        version / 10_000,
        version / 100 % 100,
        version % 100
    )
}

impl AmdCard {
    /// Returns the cards in the order in which ROCm counts them. `root` is `/`, except in tests.
    pub fn find_all(root: &Path) -> Vec<Self> {
        let entries = fs::read_dir(root.join(TOPOLOGY))
            .into_iter()
            .flatten()
            .flatten();
        let mut nodes: Vec<(u32, PathBuf)> = entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
            .collect();
        nodes.sort();

        let mut cards: Vec<Self> = Vec::new();
        for mut found in nodes
            .iter()
            .filter_map(|(_, node)| Self::of_node(root, node))
        {
            // The partitions of one card may all have its number.
            if cards
                .iter()
                .any(|other| other.card.gpu.id == found.card.gpu.id)
            {
                found.card.gpu.id = found.card.device.display().to_string();
            }
            cards.push(found);
        }
        cards
    }

    /// Returns `None` for a processor, and for a card that the worker's cgroup or container keeps
    /// from it.
    fn of_node(root: &Path, node: &Path) -> Option<Self> {
        let text = fs::read_to_string(node.join("properties")).ok()?;
        let properties: HashMap<&str, u64> = text
            .lines()
            .filter_map(|line| {
                let (name, value) = line.split_once(' ')?;
                Some((name, value.trim().parse().ok()?))
            })
            .collect();
        let property = |name: &str| properties.get(name).copied().filter(|&value| value > 0);

        property("simd_count")?;
        let name = format!("renderD{}", property("drm_render_minor")?);
        let device = root.join("dev/dri").join(&name);
        if !device.exists() {
            return None;
        }
        let folder = root.join("sys/class/drm").join(&name).join("device");
        let product = fs::read_to_string(folder.join("product_name")).unwrap_or_default();
        let model = match property("gfx_target_version") {
            _ if !product.trim().is_empty() => Gpu::model_from(&product),
            Some(version) => format!("amd_{}", architecture(version)),
            None => "amd".to_owned(),
        };
        let id = match property("unique_id") {
            Some(number) => format!("GPU-{number:016x}"),
            None => device.display().to_string(),
        };
        let memory_mb = read_number(&folder.join("mem_info_vram_total")).map(|bytes| bytes >> 20);
        let card = Card {
            gpu: Gpu {
                id,
                model,
                memory_mb,
            },
            device,
            platform: GpuPlatform::Rocm,
        };
        Some(Self { card, folder })
    }

    /// Returns `None` if the card is not there.
    pub fn reading(&self) -> Option<GpuReading> {
        if !self.folder.exists() || !self.card.device.exists() {
            return None;
        }
        // Reading a card that the kernel has put to sleep could wake it.
        let state =
            fs::read_to_string(self.folder.join("power/runtime_status")).unwrap_or_default();
        let busy_percent = if state.trim() == "suspended" {
            Some(0)
        } else {
            read_number(&self.folder.join("gpu_busy_percent"))
        };
        Some(GpuReading {
            id: self.card.gpu.id.clone(),
            load: busy_percent.map(|percent| percent.min(100) as f32 / 100.0),
            memory_used_mb: read_number(&self.folder.join("mem_info_vram_used"))
                .map(|bytes| bytes >> 20),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_found_in_the_topology_and_read_until_they_go() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        for (node, properties) in [
            (0, "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n"),
            (2, "simd_count 416\ndrm_render_minor 129\nunique_id 255\n"),
            (3, "simd_count 416\ndrm_render_minor 130\n"),
            (
                10,
                "simd_count 416\ndrm_render_minor 128\ngfx_target_version 90010\n",
            ),
        ] {
            write(&format!("{TOPOLOGY}/{node}/properties"), properties);
        }
        write("dev/dri/renderD128", "");
        write("dev/dri/renderD129", "");
        for (file, text) in [
            ("product_name", "AMD Instinct MI210\n"),
            ("mem_info_vram_total", "68719476736\n"),
            ("mem_info_vram_used", "3145728\n"),
            ("gpu_busy_percent", "25\n"),
        ] {
            write(&format!("sys/class/drm/renderD129/device/{file}"), text);
        }

        let cards = AmdCard::find_all(root.path());
        let models: Vec<&str> = cards
            .iter()
            .map(|amd| amd.card.gpu.model.as_str())
            .collect();
        assert_eq!(models, ["amd_instinct_mi210", "amd_gfx90a"]);
        assert_eq!(cards[0].card.gpu.memory_mb, Some(65_536));
        assert!(cards[1].card.gpu.id.ends_with("/dev/dri/renderD128"));
        let expected = GpuReading {
            id: "GPU-00000000000000ff".into(),
            load: Some(0.25),
            memory_used_mb: Some(3),
        };
        assert_eq!(cards[0].reading(), Some(expected));

        fs::remove_file(&cards[0].card.device).unwrap();
        assert_eq!(cards[0].reading(), None);
    }
}
