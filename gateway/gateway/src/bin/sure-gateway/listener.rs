//! Accepting connections, for as long as there is room for them.

use crate::socket::Socket;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{SocketFlags, acceptfrom_with};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use sure_control::POOL_SLOTS;
use sure_gateway::{Gateway, limits};

const ACCEPTS_PER_TURN: usize = 64;
/// With no room or no descriptors, new clients wait this long in the kernel's queue, in nanoseconds.
const PAUSE: u64 = 50_000_000;
/// A pool takes one for each slot. The rest covers its connection, and the process's own.
const DESCRIPTORS_PER_POOL: usize = POOL_SLOTS + 8;

pub struct Listener {
    socket: OwnedFd,
    state: State,
    /// Clients may be waiting.
    is_ready: bool,
    paused_until: u64,
    descriptor_limit: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// There are no routes yet. Clients wait, since every host would be unknown.
    New,
    Open,
    Closed,
}

impl Listener {
    pub fn new(socket: OwnedFd, epoll: &OwnedFd, token: u64) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        // Accepted sockets inherit it.
        rustix::net::sockopt::set_tcp_nodelay(&socket, true)?;
        epoll::add(epoll, &socket, EventData::new_u64(token), EventFlags::IN | EventFlags::ET)?;
        let descriptor_limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        Ok(Self { socket, state: State::New, is_ready: false, paused_until: 0, descriptor_limit })
    }

    pub fn open(&mut self) {
        if self.state == State::New {
            self.state = State::Open;
        }
    }

    pub fn close(&mut self, epoll: &OwnedFd) -> io::Result<()> {
        if std::mem::replace(&mut self.state, State::Closed) != State::Closed {
            epoll::delete(epoll, &self.socket)?;
        }
        Ok(())
    }

    pub fn wake(&mut self) {
        self.is_ready = true;
    }

    /// When to [`Self::accept`] at the latest.
    pub fn next_turn(&self) -> u64 {
        if self.is_ready && self.state == State::Open { self.paused_until } else { u64::MAX }
    }

    pub fn accept(&mut self, gateway: &mut Gateway<Socket>, epoll: &OwnedFd, pools: usize, now: u64) {
        // Clients must not take the descriptors that the next pool will need.
        let spare = self.descriptor_limit.saturating_sub((pools + 1) * DESCRIPTORS_PER_POOL);
        let most = spare.clamp(ACCEPTS_PER_TURN, limits::CONNECTIONS);
        for _ in 0..ACCEPTS_PER_TURN {
            if now < self.next_turn() {
                return;
            }
            let accepted = if gateway.connections() < most {
                self.accept_one(gateway, epoll, now)
            } else {
                Err(Errno::MFILE)
            };
            match accepted {
                Ok(()) | Err(Errno::CONNABORTED | Errno::INTR) => {}
                Err(Errno::AGAIN) => self.is_ready = false,
                Err(_) => {
                    gateway.shed(now);
                    self.paused_until = now + PAUSE;
                }
            }
        }
    }

    fn accept_one(&self, gateway: &mut Gateway<Socket>, epoll: &OwnedFd, now: u64) -> Result<(), Errno> {
        let (socket, address) = acceptfrom_with(&self.socket, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?;
        let address = address.and_then(|address| SocketAddr::try_from(address).ok());
        let client = address.map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.ip());
        let id = gateway.accept(Socket::new(socket), client, now);
        gateway.wake(id).map_or(Ok(()), |socket| socket.register(epoll, id.number()))
    }
}
