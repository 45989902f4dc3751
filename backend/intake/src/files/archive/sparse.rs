//! Sparse files in a tar of the pax format, which macOS and `tar --posix` write.
//!
//! Such an entry holds only the file's regions of data. A map says where they belong. It is in the
//! entry's pax records in versions 0.0 and 0.1 of the format, and comes before the data in version
//! 1.0.

use std::collections::VecDeque;
use std::io::{self, Read};

pub(super) const BLOCK_BYTES: u64 = 512;
const MAX_REGIONS: u64 = 1 << 20;

/// What an entry's pax records say of a sparse file.
#[derive(Default)]
pub(super) struct Sparse {
    /// The file's real name. The entry's own name may be a made-up one.
    pub name: Option<Vec<u8>>,
    pub size: u64,
    is_map_in_data: bool,
    /// The start and the length of each region in turn.
    map: Vec<u64>,
}

fn malformed() -> io::Error {
    io::Error::other("the map of a sparse file is malformed")
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(malformed)
}

impl Sparse {
    /// Returns `None` for an ordinary entry.
    pub fn of(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<Self>> {
        let mut found: Option<Self> = None;
        // A record that cannot be read is some other one, such as an attribute with a line end in
        // it.
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else {
                continue;
            };
            let sparse = found.get_or_insert_default();
            let value = record.value_bytes();
            match key {
                b"name" => sparse.name = Some(value.to_vec()),
                b"size" | b"realsize" => sparse.size = number(value)?,
                b"major" => sparse.is_map_in_data = value == b"1",
                b"offset" | b"numbytes" => sparse.map.push(number(value)?),
                b"map" => {
                    sparse.map = value
                        .split(|&byte| byte == b',')
                        .map(number)
                        .collect::<io::Result<_>>()?;
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Turns the entry's content into the file's.
    pub fn expand<R: Read>(mut self, mut data: R) -> io::Result<Expanded<R>> {
        if self.is_map_in_data {
            self.map = read_map(&mut data)?;
        }

        let mut regions = VecDeque::new();
        let mut end = 0;
        for pair in self.map.chunks(2) {
            let &[start, length] = pair else {
                return Err(malformed());
            };
            if start < end || start.saturating_add(length) > self.size {
                return Err(malformed());
            }
            end = start + length;
            regions.push_back(start..end);
        }
        regions.push_back(self.size..self.size);
        Ok(Expanded {
            data,
            regions,
            position: 0,
        })
    }
}

/// The map is a count and then the numbers, each on a line. It is padded to a whole block.
fn read_map(data: &mut impl Read) -> io::Result<Vec<u64>> {
    let mut bytes_read = 0u64;
    let mut next_number = || {
        let mut line = Vec::new();
        while line.len() <= 20 {
            let mut byte = [0];
            data.read_exact(&mut byte)?;
            bytes_read += 1;
            match byte {
                [b'\n'] => return number(&line),
                [digit] => line.push(digit),
            }
        }
        Err(malformed())
    };

    let regions = next_number()?;
    if regions > MAX_REGIONS {
        return Err(malformed());
    }
    let map = (0..2 * regions)
        .map(|_| next_number())
        .collect::<io::Result<_>>()?;
    let padding = bytes_read.next_multiple_of(BLOCK_BYTES) - bytes_read;
    io::copy(&mut data.take(padding), &mut io::sink())?;
    Ok(map)
}

/// A reader that fills the holes between the regions of data with zeros.
pub(super) struct Expanded<R> {
    data: R,
    regions: VecDeque<std::ops::Range<u64>>,
    position: u64,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self
            .regions
            .front()
            .is_some_and(|region| region.end <= self.position)
        {
            self.regions.pop_front();
        }

        let length = match self.regions.front() {
            None => 0,
            Some(region) if self.position < region.start => io::repeat(0)
                .take(region.start - self.position)
                .read(buffer)?,
            Some(region) => (&mut self.data)
                .take(region.end - self.position)
                .read(buffer)?,
        };
        self.position += length as u64;
        Ok(length)
    }
}
