//! The local APIC and its one-shot timer.

use crate::{layout::APIC, mmio};
use sure_irq::{FIRST_DEVICE_VECTOR, VECTORS};

pub const TIMER_VECTOR: u8 = FIRST_DEVICE_VECTOR;
/// As the nucleus sees it.
pub const END_OF_INTERRUPT: u64 = sure_paging::DIRECT_MAP + APIC + 0xb0;

const SPURIOUS: u64 = APIC + 0xf0;
const TIMER: u64 = APIC + 0x320;
const LEGACY_LINE: u64 = APIC + 0x350;
const TIMER_COUNT: u64 = APIC + 0x380;
const TIMER_DIVISOR: u64 = APIC + 0x3e0;

const MASKED: u32 = 1 << 16;
const BY_128: u32 = 0b1010;
/// TCG's and KVM's APIC both run at 1 GHz.
const NANOS_PER_COUNT: u64 = 128;

pub fn enable() {
    mmio::write(LEGACY_LINE, MASKED);
    mmio::write(SPURIOUS, 1 << 8 | u32::from(VECTORS - 1));
    mmio::write(TIMER_DIVISOR, BY_128);
    mmio::write(TIMER, TIMER_VECTOR.into());
}

/// A span too long for the counter fires early, which only costs another look at the clock.
#[inline]
pub fn interrupt_after(nanos: u64) {
    mmio::write(TIMER_COUNT, (nanos / NANOS_PER_COUNT + 1).try_into().unwrap_or(u32::MAX));
}
