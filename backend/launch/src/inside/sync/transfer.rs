//! One connection between two of a job's nodes: JSON lines, with a file's bytes after its line.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_model::NodeName;

use super::tree::{self, Entry};

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Has {
        tree: Vec<(OsString, Entry)>,
        is_busy: bool,
    },
    Put(#[serde(with = "any_bytes")] PathBuf, Entry),
    Remove(#[serde(with = "any_bytes")] PathBuf),
    Done,
}

/// serde writes a path as text, and so refuses one that is not UTF-8.
mod any_bytes {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn greet(mut stream: TcpStream, secret: &str, node: &NodeName) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.write_all(format!("{secret} {node}\n").as_bytes())?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Fails for anybody who does not begin with the secret.
    pub fn greeted(stream: TcpStream, secret: &str) -> io::Result<(NodeName, Self)> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        let (mut reader, mut greeting) = (BufReader::new(stream), String::new());
        reader.by_ref().take(200).read_line(&mut greeting)?;
        reader.get_ref().set_read_timeout(None)?;
        let node = greeting
            .strip_prefix(secret)
            .and_then(|node| node.trim().parse().ok());
        Ok((node.ok_or(io::ErrorKind::PermissionDenied)?, Self(reader)))
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        self.0.get_mut().write_all(&crate::wire::line(message))
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    pub fn put(&mut self, root: &Path, path: &Path, entry: &Entry) -> io::Result<()> {
        let Entry::File { size, .. } = entry else {
            return self.send(&Message::Put(path.into(), entry.clone()));
        };
        // It may have gone since the scan, or shrink while it is sent. Then the next launch puts that right.
        let Ok(file) = File::open(root.join(path)) else {
            return Ok(());
        };
        self.send(&Message::Put(path.into(), entry.clone()))?;
        let sent = io::copy(&mut file.take(*size), self.0.get_mut())?;
        io::copy(&mut io::repeat(0).take(size - sent), self.0.get_mut()).map(drop)
    }

    /// Stores at `target` what the last `Put` announced.
    pub fn take(&mut self, target: &Path, entry: &Entry) -> io::Result<()> {
        let here = tree::entry(target);
        // A file is overwritten in place where it can be, since the script may have it open.
        let in_place = matches!(
            (&here, entry),
            (Some(Entry::File { .. }), Entry::File { .. })
        )
        .then(|| File::create(target).ok())
        .flatten();
        if in_place.is_none() && !(*entry == Entry::Folder && here == Some(Entry::Folder)) {
            tree::remove(target);
        }
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        match entry {
            Entry::Folder => fs::create_dir_all(target),
            Entry::Link(to) => std::os::unix::fs::symlink(to, target),
            Entry::File {
                size,
                modified,
                mode,
            } => {
                let mut file = in_place.map_or_else(|| File::create(target), Ok)?;
                if io::copy(&mut self.0.by_ref().take(*size), &mut file)? < *size {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                file.set_permissions(Permissions::from_mode(*mode))?;
                file.set_modified(*modified)
            }
        }
    }
}
