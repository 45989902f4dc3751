//! Carries one connection between a stream and the socket of the job's web application.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use skep_model::stream::Frame;

use super::{receive, send};

const READ_BYTES: usize = 64 << 10;

/// Returns once either side has closed, and has then closed the other.
pub(super) fn carry(
    mut reader: BufReader<&UnixStream>,
    application: &UnixStream,
) -> io::Result<()> {
    let stream = *reader.get_ref();

    // Each direction has a thread, so that neither waits for a side that is itself writing.
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || {
            let _ = copy_to_stream(application, stream);
            let _ = stream.shutdown(Shutdown::Both);
        })?;

        let mut writer = application;
        while let Ok(Frame::Bytes(bytes)) = receive(&mut reader) {
            // An application that has stopped reading may still have its answer to send.
            let _ = writer.write_all(&bytes);
        }
        application.shutdown(Shutdown::Both)
    })
}

fn copy_to_stream(mut application: &UnixStream, stream: &UnixStream) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        match application.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => send(stream, &Frame::Bytes(buffer[..length].to_vec()))?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
