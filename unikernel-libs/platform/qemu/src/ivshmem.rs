//! The two ivshmem devices: the control region and the pool, each with a doorbell and one MSI-X vector.

use crate::{layout, mmio, pci};
use sure_irq::FIRST_DEVICE_VECTOR;
use sure_platform::PAGE;

const PCI_ID: u32 = 0x1110_1af4;
const DOORBELL: u64 = 12;

pub struct Ivshmem {
    device: pci::Device,
    registers: u64,
    memory: u64,
    pub vector: u8,
}

pub const CONTROL: Ivshmem = Ivshmem {
    device: pci::Device(4),
    registers: layout::DEVICE_REGISTERS,
    memory: layout::CONTROL,
    vector: FIRST_DEVICE_VECTOR + 1,
};

pub const POOL: Ivshmem = Ivshmem {
    device: pci::Device(5),
    registers: layout::DEVICE_REGISTERS + 2 * PAGE,
    memory: layout::POOL,
    vector: FIRST_DEVICE_VECTOR + 2,
};

/// Gives both devices their addresses. False if one is missing. In ring 0 only.
pub fn configure() -> bool {
    [CONTROL, POOL].iter().all(|Ivshmem { device, registers, memory, .. }| {
        device.id() == PCI_ID && {
            device.place([
                *registers as u32,
                (registers + PAGE) as u32,
                *memory as u32,
                (memory >> 32) as u32,
            ]);
            device.enable_msi_x()
        }
    })
}

impl Ivshmem {
    /// Points the doorbell at its vector, and unmasks it.
    pub fn listen(&self) {
        for (offset, value) in [(0, layout::APIC as u32), (4, 0), (8, self.vector.into()), (12, 0)] {
            mmio::write(self.registers + PAGE + offset, value);
        }
    }

    #[inline]
    pub fn ring(&self, peer: u16) {
        mmio::write(self.registers + DOORBELL, u32::from(peer) << 16);
    }
}

#[cfg(feature = "contend")]
impl Ivshmem {
    /// The peer id that the server gave this VM.
    #[allow(unsafe_code)]
    pub fn own_id(&self) -> u32 {
        // SAFETY: the registers' page is mapped for good, and reading this one has no effect.
        unsafe { ((sure_paging::DIRECT_MAP + self.registers + 8) as *const u32).read_volatile() }
    }
}
