//! The node's graphics cards.
//!
//! A call to a driver may never return, so one thread of its own makes them all. It finds the cards
//! once, and then reads them every second. Everything else only looks at what it last saw.

mod amd;
mod declared;
mod nvidia;
mod presence;
mod selection;
mod survey;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use skep_launch::{CudaSoftware, GpuAccess, GpuDevice, GpuPlatform};
use skep_model::{Gpu, GpuReading};
use tokio::sync::watch;

pub use self::declared::DeclaredGpu;
use self::presence::Presence;
use self::survey::{Surveyor, describe_choice};

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// NVIDIA's driver takes a second or two to wake each card. After this long, the worker goes on
/// without them, and offers them once the driver has answered.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
/// Older readings are not reported.
const MAX_READING_AGE: Duration = Duration::from_secs(4);
/// A driver that has not answered for this long is taken to hang.
const HANG_TIMEOUT: Duration = Duration::from_secs(30);
const NO_ANSWER: &str = "The driver of its GPUs does not answer.";

/// A card that the worker offers.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Card {
    pub gpu: Gpu,
    pub device: PathBuf,
    pub platform: GpuPlatform,
}

/// What the thread last saw.
struct Survey {
    cards: Vec<Card>,
    /// This has a sentence on each thing that keeps a card from being offered.
    warnings: Vec<String>,
    readings: Vec<GpuReading>,
    /// This says which cards have gone, if any have.
    loss: Option<String>,
    at: Instant,
}

pub(crate) struct Gpus {
    /// This is `None` until the cards have been found.
    survey: watch::Receiver<Option<Survey>>,
    /// The devices that were declared by hand are kept from jobs even before that.
    declared: Vec<PathBuf>,
    software: CudaSoftware,
}

impl Gpus {
    /// Starts the thread, and waits a while for it to find the cards. `data` is the worker's data
    /// folder.
    pub fn start(declared: &[DeclaredGpu], data: &Path) -> io::Result<Self> {
        let (publisher, survey) = watch::channel(None);
        let (found_signal, found) = mpsc::channel();
        let own_declared = declared.to_vec();
        let own_data = data.to_owned();
        std::thread::Builder::new()
            .name("gpus".into())
            .spawn(move || keep_surveying(&own_declared, &own_data, &publisher, found_signal))?;
        // The thread sends nothing, and drops its end when it has found the cards.
        let _ = found.recv_timeout(DISCOVERY_TIMEOUT);
        Ok(Self {
            survey,
            declared: declared.iter().map(|card| card.device.clone()).collect(),
            software: CudaSoftware::find(data),
        })
    }

    fn look<T: Default>(&self, look: impl FnOnce(&Survey) -> T) -> T {
        self.survey.borrow().as_ref().map(look).unwrap_or_default()
    }

    pub fn are_found(&self) -> bool {
        self.look(|_| true)
    }

    pub async fn wait_until_found(&self) {
        // The thread ends without a survey only if it panics, and then the cards are never found.
        if self.survey.clone().wait_for(Option::is_some).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// A card that has gone stays in the list, since a job may still have it.
    pub fn cards(&self) -> Vec<Card> {
        self.look(|survey| survey.cards.clone())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.look(|survey| survey.warnings.clone())
    }

    pub fn readings(&self) -> Vec<GpuReading> {
        self.look(|survey| {
            if survey.at.elapsed() < MAX_READING_AGE {
                survey.readings.clone()
            } else {
                Vec::new()
            }
        })
    }

    /// Returns why the node should take no jobs, if its cards are the reason.
    pub fn fault(&self) -> Option<String> {
        match &*self.survey.borrow() {
            Some(survey) if survey.cards.is_empty() || survey.at.elapsed() < HANG_TIMEOUT => {
                survey.loss.clone()
            }
            _ => Some(NO_ANSWER.into()),
        }
    }

    /// Fails unless the node has all of the cards with these ids.
    pub fn check_ids(&self, ids: &[String]) -> io::Result<()> {
        let cards = self.cards();
        match ids
            .iter()
            .find(|id| !cards.iter().any(|card| card.gpu.id == **id))
        {
            Some(id) => Err(io::Error::other(format!("it no longer has the GPU {id}"))),
            None => Ok(()),
        }
    }

    /// Returns what a task that has the cards with these ids may use.
    pub fn access_for(&self, ids: &[String]) -> GpuAccess {
        let (own, others): (Vec<Card>, Vec<Card>) = self
            .cards()
            .into_iter()
            .partition(|card| ids.contains(&card.gpu.id));
        let withheld = if self.are_found() {
            others.into_iter().map(|card| card.device).collect()
        } else {
            self.declared.clone()
        };
        let software = if own.is_empty() {
            self.software.clone().without_driver()
        } else {
            self.software.clone()
        };
        let device = |card: Card| GpuDevice {
            id: card.gpu.id,
            path: card.device,
            platform: card.platform,
        };
        GpuAccess {
            cards: own.into_iter().map(device).collect(),
            withheld,
            software,
        }
    }
}

/// Returns when the node has been closed, or at once if it has no cards.
fn keep_surveying(
    declared: &[DeclaredGpu],
    data: &Path,
    publisher: &watch::Sender<Option<Survey>>,
    found_signal: mpsc::Sender<()>,
) {
    let surveyor = Surveyor::discover(declared);
    let cards = surveyor.cards();
    for warning in &surveyor.warnings {
        tracing::warn!("{warning}");
    }
    let mut presence = Presence::new(&cards, describe_choice(declared), data);

    let mut found_signal = Some(found_signal);
    while !publisher.is_closed() {
        let sightings = surveyor.read_cards();
        let loss = presence.update(&cards, &sightings);
        let mut readings: Vec<GpuReading> = sightings.into_iter().flatten().collect();
        readings.retain(|reading| reading.load.is_some() || reading.memory_used_mb.is_some());
        publisher.send_replace(Some(Survey {
            cards: cards.clone(),
            warnings: surveyor.warnings.clone(),
            readings,
            loss,
            at: Instant::now(),
        }));
        drop(found_signal.take());
        if cards.is_empty() {
            return;
        }
        std::thread::sleep(SURVEY_INTERVAL);
    }
}
