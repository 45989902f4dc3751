//! Puts together the cards of each maker and those that were declared by hand, and reads them.

use std::path::Path;

use skep_launch::GpuPlatform;
use skep_model::GpuReading;

use super::amd::AmdCard;
use super::nvidia::Nvidia;
use super::selection::lists_card;
use super::{Card, DeclaredGpu};

/// Where the readings of a card come from.
enum Source {
    Nvml,
    Sysfs(AmdCard),
    /// No driver knows the card, so only its device file says that it is there.
    DeviceFile,
}

pub(super) struct Surveyor {
    nvidia: Option<Nvidia>,
    cards: Vec<(Card, Source)>,
    pub warnings: Vec<String>,
}

impl Surveyor {
    pub fn discover(declared: &[DeclaredGpu]) -> Self {
        let mut warnings = Vec::new();
        let nvidia = Nvidia::open(&mut warnings);
        let mut found = Vec::new();
        if let Some(nvidia) = &nvidia {
            found.extend(
                nvidia
                    .cards(&mut warnings)
                    .into_iter()
                    .map(|(index, card)| (index, card, Source::Nvml)),
            );
        }
        let amd_cards = AmdCard::find_all(Path::new("/")).into_iter().enumerate();
        found.extend(amd_cards.map(|(index, amd)| (index, amd.card.clone(), Source::Sysfs(amd))));

        let mut cards = Vec::new();
        let mut unmatched: Vec<&DeclaredGpu> = declared.iter().collect();
        for (index, mut card, source) in found {
            // A declaration wins over the worker's variables, and gives the card another name.
            if let Some(place) = unmatched
                .iter()
                .position(|declared| declared.is_device(&card.device))
            {
                let declared = unmatched.remove(place);
                card.gpu.model.clone_from(&declared.model);
            } else if !is_visible(card.platform, index, &card.gpu.id) {
                continue;
            }
            cards.push((card, source));
        }
        cards.extend(
            unmatched
                .into_iter()
                .map(|declared| (declared.card(), Source::DeviceFile)),
        );
        Self {
            nvidia,
            cards,
            warnings,
        }
    }

    pub fn cards(&self) -> Vec<Card> {
        self.cards.iter().map(|(card, _)| card.clone()).collect()
    }

    /// Returns a reading for each card, or `None` for one that is not there.
    pub fn read_cards(&self) -> Vec<Option<GpuReading>> {
        let mut of_nvidia = self
            .nvidia
            .as_ref()
            .map(Nvidia::readings)
            .unwrap_or_default();
        let read = |(card, source): &(Card, Source)| match source {
            Source::Nvml => of_nvidia.remove(&card.gpu.id),
            Source::Sysfs(amd) => amd.reading(),
            Source::DeviceFile => card.device.exists().then(|| GpuReading {
                id: card.gpu.id.clone(),
                load: None,
                memory_used_mb: None,
            }),
        };
        self.cards.iter().map(read).collect()
    }
}

/// Returns the settings that decide which cards the worker offers, in a form that can be compared.
pub(super) fn describe_choice(declared: &[DeclaredGpu]) -> String {
    let mut parts: Vec<String> = declared
        .iter()
        .map(|card| card.device.display().to_string())
        .collect();
    for variable in [GpuPlatform::Cuda, GpuPlatform::Rocm].map(GpuPlatform::variable) {
        if let Some(list) = std::env::var_os(variable) {
            parts.push(format!("{variable}={}", list.display()));
        }
    }
    parts.join(" ")
}

/// Slurm tells a job's worker through these variables which cards are its own.
fn is_visible(platform: GpuPlatform, index: usize, id: &str) -> bool {
    match std::env::var_os(platform.variable()) {
        Some(list) => lists_card(&list.to_string_lossy(), index, id),
        None => true,
    }
}
