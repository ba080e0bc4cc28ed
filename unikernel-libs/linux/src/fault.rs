//! What becomes of a fault: a page is filled, a handler runs, or the process ends with the cause.

use crate::signal::{Cause, bit};
use crate::{Exit, Process};
use alloc::{format, string::String};
use linux_raw_sys::general::*;
use sure_platform::{Fault, Memory, MemoryError, Protection};

impl Process {
    /// Deals with a fault of the current thread.
    pub fn fault(&mut self, memory: &mut impl Memory, fault: Fault) -> Result<(), Exit> {
        let context = &self.threads.current().context;
        let (rip, rsp) = (context.rip, context.rsp);
        let (signal, code, address, what): (_, _, _, String) = match fault {
            Fault::Page { address, needs } => {
                let (code, why) = match memory.touch(address, needs) {
                    Ok(()) => return Ok(()),
                    Err(MemoryError::Limit) => return Err(self.out_of_memory()),
                    Err(MemoryError::Denied)
                        if address.abs_diff(rsp) < 64 << 10 && needs != Protection::Execute =>
                    {
                        (SEGV_ACCERR, "which is past the end of the stack")
                    }
                    Err(MemoryError::Denied) => (SEGV_ACCERR, "which its page does not allow"),
                    Err(_) => (SEGV_MAPERR, "where the function has no memory"),
                };
                (SIGSEGV, code, address, format!("page fault: {} {address:#x}, {why}", verb(needs)))
            }
            Fault::Key { address, needs } => {
                let what = format!(
                    "protection key fault: {} {address:#x}, which is not the function's",
                    verb(needs)
                );
                (SIGSEGV, SEGV_PKUERR, address, what)
            }
            Fault::Gate => {
                let reason =
                    "gate fault: the function jumped into the call gate with rights of its own choosing";
                return Err(Exit { code: 128 + SIGSEGV as i32, reason: reason.into() });
            }
            Fault::Privilege => (
                SIGSEGV,
                SI_KERNEL,
                0,
                "general protection fault: a privileged instruction or a bad address".into(),
            ),
            Fault::Instruction => (SIGILL, ILL_ILLOPN, rip, "invalid instruction".into()),
            Fault::Divide => (SIGFPE, FPE_INTDIV, rip, "division by zero, or its overflow".into()),
            Fault::FloatingPoint => (SIGFPE, FPE_FLTINV, rip, "floating-point exception".into()),
            Fault::Breakpoint => (SIGTRAP, SI_KERNEL, 0, "breakpoint".into()),
        };
        let blocked = self.threads.current().signals.mask & bit(signal) != 0;
        if !blocked && self.enter_handler(memory, signal, Cause { code: code as i32, detail: [address, 0] }) {
            return Ok(());
        }
        let mut reason = format!("{what}, at instruction {rip:#x}");
        if self.load_bias != 0 && (self.load_bias..self.heap.start).contains(&rip) {
            reason += &format!(" ({:#x} in the executable)", rip - self.load_bias);
        }
        Err(Exit { code: 128 + signal as i32, reason })
    }

    /// The end of a function that needs more than its memory limit.
    pub fn out_of_memory(&self) -> Exit {
        let limit = self.memory_limit >> 20;
        let reason = format!("out of memory: the limit is {limit} MiB; raise resources.limits.memory");
        Exit { code: 128 + SIGKILL as i32, reason }
    }
}

fn verb(needs: Protection) -> &'static str {
    match needs {
        Protection::Write => "write to",
        Protection::Execute => "jump to",
        Protection::Read | Protection::None => "read of",
    }
}
