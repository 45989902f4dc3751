//! Reads the samples of a rank's computing.

use std::cmp::Reverse;
use std::mem::offset_of;

use skep_model::{RankSamples, SiteSamples, StartupTime, ThreadTime};

use super::call_sites::{RawSite, SampledCode};
use super::layout::{self, Record};
use super::tables::{TableReader, clamped, printable, read_rows, table};

/// A rank that has computed for less has too few samples to show, and costs no lookup of lines.
const MIN_BUSY_NS: u64 = 20_000_000;
/// The ranks of a launch share this many addresses, and each gives its hottest.
const ADDRESSES_PER_LAUNCH: usize = 16_384;
const MIN_ADDRESSES_PER_RANK: usize = 16;
const MAX_ADDRESSES_PER_RANK: usize = 512;
const MAX_NAME_BYTES: usize = 160;
const MAX_PATH_BYTES: usize = 4096;

impl TableReader<'_> {
    fn sampling(&self) -> Option<layout::Sampling> {
        read_rows(self.file, offset_of!(Record, sampling), 1).pop()
    }

    pub fn startup(&self) -> Option<StartupTime> {
        let sampling = self.sampling()?;
        (sampling.in_init > 0).then(|| StartupTime {
            before_init_ns: clamped(sampling.before_init),
            init_ns: clamped(sampling.in_init),
        })
    }

    pub fn samples(&mut self) -> RankSamples {
        let Some(sampling) = self.sampling() else {
            return RankSamples::default();
        };
        let threads = table!(self.file, thread_times, sampling.threads)
            .into_iter()
            .map(|raw| ThreadTime {
                busy_ns: clamped(raw.busy),
                spinning_ns: clamped(raw.spinning),
            });
        let mut samples = RankSamples {
            sites: Vec::new(),
            threads: threads.collect(),
            file_io_ns: clamped(sampling.file_time),
        };

        if samples.busy_ns() < MIN_BUSY_NS {
            samples.threads.clear();
        } else {
            samples.sites = self.hottest_addresses(&sampling);
        }
        samples
    }

    fn hottest_addresses(&mut self, sampling: &layout::Sampling) -> Vec<SiteSamples> {
        let share = ADDRESSES_PER_LAUNCH / self.header.ranks as usize;
        let mut rows = table!(self.file, samples, sampling.samples);
        rows.sort_by_key(|row| Reverse(row.time));
        rows.truncate(share.clamp(MIN_ADDRESSES_PER_RANK, MAX_ADDRESSES_PER_RANK));

        let texts = table!(self.file, sample_texts, sampling.texts);
        let text = |offset: i64, max_bytes: usize| {
            let rest = texts.get(offset as usize..).unwrap_or_default();
            printable(&rest[..rest.len().min(max_bytes)])
        };

        let mut hottest = Vec::new();
        for row in rows {
            let code = match row.is_installed {
                0 => SampledCode::UsersOwn {
                    function: text(row.function, MAX_NAME_BYTES),
                },
                _ => SampledCode::Installed,
            };
            let site = self.call_sites.add_sampled_site(RawSite {
                call: text(row.call, MAX_NAME_BYTES),
                module: text(row.module, MAX_PATH_BYTES),
                address: row.address as u64,
                line: u32::try_from(row.line).ok().filter(|&line| line > 0),
                sampled: Some(code),
            });
            hottest.extend(site.map(|site| SiteSamples {
                site,
                ns: clamped(row.time),
            }));
        }
        hottest
    }
}
