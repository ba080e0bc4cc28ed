//! The socket to the orchestrator: one JSON message a line, some with a descriptor.

use crate::descriptors;
use rustix::net::RecvFlags;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use sure_control::MAX_MESSAGE;

/// The most descriptors that wait for their messages to be read.
const MAX_DESCRIPTORS: usize = 16;

pub struct Control {
    socket: UnixStream,
    bytes: Vec<u8>,
    /// So many of `bytes` are known to hold no newline.
    searched: usize,
    descriptors: VecDeque<OwnedFd>,
    closed: bool,
}

impl Control {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = UnixStream::from(socket);
        // Notices are few and short, so sending may block. Receiving never does.
        socket.set_nonblocking(false)?;
        Ok(Self { socket, bytes: Vec::new(), searched: 0, descriptors: VecDeque::new(), closed: false })
    }

    /// The next message, or `None` if no whole one has arrived.
    pub fn receive<Message: DeserializeOwned>(&mut self) -> io::Result<Option<Message>> {
        loop {
            let newline = self.bytes[self.searched..].iter().position(|byte| *byte == b'\n');
            self.searched = newline.map_or(self.bytes.len(), |offset| self.searched + offset);
            if self.searched > MAX_MESSAGE || self.descriptors.len() > MAX_DESCRIPTORS {
                return Err(io::Error::other("a message from the orchestrator is past its limit"));
            }
            if newline.is_some() {
                let line = self.bytes.drain(..=std::mem::take(&mut self.searched));
                return serde_json::from_slice(line.as_slice())
                    .map_err(|error| io::Error::other(format!("a message from the orchestrator: {error}")));
            }
            let mut piece = [0; 16 << 10];
            match descriptors::receive(&self.socket, &mut piece, &mut self.descriptors, RecvFlags::DONTWAIT) {
                Ok(0) => break,
                Ok(count) => self.bytes.extend_from_slice(&piece[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => break,
                Err(error) => return Err(error),
            }
        }
        self.closed = true;
        Ok(None)
    }

    /// The descriptor of the message just received, for a sort of message that has one.
    pub fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop_front().ok_or_else(|| io::Error::other("a message came without its descriptor"))
    }

    /// Whether the orchestrator has gone. The process then exits.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message).map_err(|error| io::Error::other(error.to_string()))?;
        line.push(b'\n');
        match self.socket.write_all(&line) {
            // The next `receive` finds it closed.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    fn connected() -> (Control, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        (Control::new(ours.into()).unwrap(), theirs)
    }

    #[test]
    fn lines_arrive_whole_and_descriptors_in_order() {
        let (mut control, mut orchestrator) = connected();
        let (passed, mut kept) = UnixStream::pair().unwrap();
        orchestrator.write_all(b"1\n2").unwrap();
        assert_eq!(control.receive().unwrap(), Some(1));
        assert_eq!(control.receive::<u32>().unwrap(), None);
        orchestrator.write_all(b"3\n").unwrap();
        descriptors::send(&orchestrator, b"4\n", Some(passed.as_fd()));
        assert_eq!(control.receive().unwrap(), Some(23));
        assert_eq!(control.receive().unwrap(), Some(4));

        UnixStream::from(control.take_descriptor().unwrap()).write_all(b"!").unwrap();
        assert_eq!(kept.read(&mut [0; 2]).unwrap(), 1);
        assert!(control.take_descriptor().is_err());

        assert!(!control.is_closed());
        drop(orchestrator);
        assert_eq!(control.receive::<u32>().unwrap(), None);
        assert!(control.is_closed());
    }

    #[test]
    fn an_endless_line_is_refused() {
        let (mut control, mut orchestrator) = connected();
        let refused = (0..=MAX_MESSAGE / 4096).any(|_| {
            orchestrator.write_all(&[b' '; 4096]).unwrap();
            control.receive::<u32>().is_err()
        });
        assert!(refused);
    }
}
