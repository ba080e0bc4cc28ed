//! Clocks and sleeping.

use crate::{Answer, Clock, Errno, Process, write_if_asked};
use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::*;
use sure_platform::Memory;
use sure_sched::Wait;

pub const SECOND: u64 = 1_000_000_000;
pub const REALTIME: u64 = CLOCK_REALTIME as u64;
pub const MONOTONIC: u64 = CLOCK_MONOTONIC as u64;

impl Clock {
    /// There are no clocks of CPU time.
    pub(crate) fn read(self, id: u64) -> Answer {
        match id as u32 {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE => Ok(self.unix_now),
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => Ok(self.now),
            _ => Err(Errno(EINVAL)),
        }
    }

    /// Turns a span, or a reading of the clock `id`, into monotonic time.
    pub(crate) fn deadline(self, id: u64, time: u64, absolute: bool) -> Answer {
        let reading = self.read(id)?;
        Ok(self.now.saturating_add(if absolute { time.saturating_sub(reading) } else { time }))
    }
}

/// Reads seconds and a fraction in steps of `unit` nanoseconds: a `timespec` or a `timeval`.
pub fn read_time(memory: &mut impl Memory, address: u64, unit: u64) -> Answer {
    let [seconds, fraction] = memory.read_words(address)?;
    if (seconds as i64) < 0 || fraction >= SECOND / unit {
        return Err(Errno(EINVAL));
    }
    Ok(seconds.saturating_mul(SECOND).saturating_add(fraction * unit))
}

pub fn write_time(memory: &mut impl Memory, address: u64, nanos: u64, unit: u64) -> Answer {
    write_if_asked(memory, address, &[nanos / SECOND, nanos % SECOND / unit])
}

pub fn time(memory: &mut impl Memory, clock: Clock, address: u64) -> Answer {
    write_if_asked(memory, address, &[clock.unix_now / SECOND]).and(Ok(clock.unix_now / SECOND))
}

impl Process {
    pub(crate) fn sleep(
        &mut self,
        memory: &mut impl Memory,
        clock: Clock,
        [id, flags, time, time_left]: [u64; 4],
    ) -> Answer {
        let absolute = flags as u32 & TIMER_ABSTIME != 0;
        let until = clock.deadline(id, read_time(memory, time, 1)?, absolute)?;
        self.wait_until(until, if absolute { 0 } else { time_left });
        Ok(0)
    }

    pub(crate) fn wait_until(&mut self, until: u64, time_left: u64) {
        self.threads.current().time_left = time_left;
        self.threads.block(Wait::Time, until);
    }
}
