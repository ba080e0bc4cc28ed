//! PCI configuration space, by ports. In ring 0 only.

use crate::cpu::{read_port, write_port};

const ADDRESS_PORT: u16 = 0xcf8;
const DATA_PORT: u16 = 0xcfc;

const COMMAND: u8 = 0x04;
const BARS: u8 = 0x10;
const CAPABILITIES: u8 = 0x34;
const MSI_X: u8 = 0x11;

/// Function 0 of a device on bus 0.
#[derive(Clone, Copy)]
pub struct Device(pub u8);

impl Device {
    fn select(self, register: u8) {
        write_port(ADDRESS_PORT, 1 << 31 | u32::from(self.0) << 11 | u32::from(register));
    }

    fn read(self, register: u8) -> u32 {
        self.select(register);
        read_port(DATA_PORT)
    }

    fn write(self, register: u8, value: u32) {
        self.select(register);
        write_port(DATA_PORT, value);
    }

    /// The device's id in the high half, and its vendor's in the low.
    pub fn id(self) -> u32 {
        self.read(0)
    }

    /// Sets the base address registers, and lets the device answer at them and send interrupts.
    pub fn place(self, bars: [u32; 4]) {
        self.write(COMMAND, 0);
        for (register, bar) in (BARS..).step_by(4).zip(bars) {
            self.write(register, bar);
        }
        self.write(COMMAND, 0b110);
    }

    /// False if the device has no MSI-X.
    pub fn enable_msi_x(self) -> bool {
        let next = |link: u32| Some(link as u8 & !3).filter(|offset| *offset != 0);
        let mut list =
            core::iter::successors(next(self.read(CAPABILITIES)), |offset| next(self.read(*offset) >> 8));
        let found = list.find(|offset| self.read(*offset) as u8 == MSI_X);
        found.inspect(|offset| self.write(*offset, 1 << 31)).is_some()
    }
}
