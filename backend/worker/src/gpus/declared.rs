//! Cards that the admin declares by hand, as `MODEL=DEVICE`.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use serde::Deserialize;
use skep_launch::GpuPlatform;
use skep_model::{Gpu, Invalid};
use skep_sandbox::{HOME, RUN_DIR, WORK_DIR};

use super::Card;

/// A sandbox has its own of these folders, and no device can be put in them.
const UNUSABLE_FOLDERS: [&str; 6] = ["/etc", "/proc", "/sys", HOME, RUN_DIR, WORK_DIR];
const MAX_MODEL_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct DeclaredGpu {
    pub(super) model: String,
    pub(super) device: PathBuf,
}

impl FromStr for DeclaredGpu {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |rule: &str| {
            Err(Invalid(format!(
                "\"{text}\" does not declare a GPU. {rule}"
            )))
        };
        let Some((model, device)) = text.split_once('=') else {
            return invalid("Write MODEL=DEVICE, like a100=/dev/nvidia0.");
        };
        let model = Gpu::model_from(model);
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        if model.is_empty() || model.len() > MAX_MODEL_BYTES || !model.chars().all(is_allowed) {
            return invalid("Name its model with up to 64 letters, digits, dots, - and _.");
        }
        let device: PathBuf = Path::new(device.trim()).components().collect();
        if !device.is_absolute() || device.components().any(|part| part == Component::ParentDir) {
            return invalid("Give the whole path of its device, like /dev/nvidia0.");
        }
        if let Some(folder) = UNUSABLE_FOLDERS
            .iter()
            .find(|folder| device.starts_with(folder))
        {
            return invalid(&format!(
                "Its device cannot be in {folder}, which jobs have their own of."
            ));
        }
        Ok(Self { model, device })
    }
}

impl TryFrom<String> for DeclaredGpu {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for DeclaredGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.model, self.device.display())
    }
}

impl DeclaredGpu {
    /// Refuses a device that is missing, or that two cards have.
    pub fn verify(cards: &[Self]) -> anyhow::Result<()> {
        for (index, card) in cards.iter().enumerate() {
            let path = card.device.display();
            let file = card
                .device
                .metadata()
                .with_context(|| format!("Cannot use {path} as a GPU"))?;
            ensure!(
                !file.is_dir(),
                "Cannot use {path} as a GPU, since it is a folder."
            );
            ensure!(
                !cards[..index]
                    .iter()
                    .any(|earlier| earlier.is_device(&card.device)),
                "The GPU {path} is declared twice."
            );
        }
        Ok(())
    }

    pub(super) fn is_device(&self, other: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        real(&self.device) == real(other)
    }

    pub(super) fn card(&self) -> Card {
        let is_render_node = self
            .device
            .canonicalize()
            .unwrap_or_default()
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"renderD"));
        Card {
            gpu: Gpu {
                id: self.device.display().to_string(),
                model: self.model.clone(),
                memory_mb: None,
            },
            device: self.device.clone(),
            platform: if is_render_node {
                GpuPlatform::Rocm
            } else {
                GpuPlatform::Cuda
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_a_declaration_is_named() {
        let parse = str::parse::<DeclaredGpu>;
        assert_eq!(
            parse("Tesla T4=/dev//null").unwrap().to_string(),
            "tesla_t4=/dev/null"
        );
        for (text, expected) in [
            ("a100", "MODEL=DEVICE"),
            ("=/dev/null", "its model"),
            ("a:2=/dev/null", "its model"),
            ("a=gpu0", "whole path"),
            ("a=/dev/../x", "whole path"),
            ("a=/job/gpu", "in /job"),
        ] {
            assert!(parse(text).unwrap_err().0.contains(expected), "{text}");
        }
        for (texts, expected) in [
            (["a=/dev/null", "b=/dev/null"], "twice"),
            (["a=/dev/null", "a=/dev"], "folder"),
            (["a=/dev/null", "a=/dev/no-gpu"], "/dev/no-gpu"),
        ] {
            let error = DeclaredGpu::verify(&texts.map(|text| parse(text).unwrap())).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
