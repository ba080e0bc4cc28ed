//! A thread's registers while it does not run. They lie in protected memory, and PKRU is not among them:
//! a thread always resumes with the function's rights.

#[derive(Clone, Default)]
#[repr(C, align(64))]
pub struct Context {
    pub rax: u64,
    pub rbx: u64,
    pub rcx: u64,
    pub rdx: u64,
    pub rsi: u64,
    pub rdi: u64,
    pub rbp: u64,
    pub rsp: u64,
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    pub r11: u64,
    pub r12: u64,
    pub r13: u64,
    pub r14: u64,
    pub r15: u64,
    pub rip: u64,
    pub rflags: u64,
    /// Both are canonical addresses.
    pub fs_base: u64,
    pub gs_base: u64,
    /// Not 0 if the thread stopped by calling the gate, so that only what a call preserves was saved.
    pub in_call: u64,
    pub vectors: VectorState,
}

impl Context {
    /// Makes every register count from now on, as a signal's frame needs.
    pub fn leave_call(&mut self) {
        if core::mem::take(&mut self.in_call) != 0 {
            self.rflags = 0;
            let mut fresh = VectorState::default();
            for control in [VectorState::X87_CONTROL, VectorState::MXCSR] {
                fresh.0[control..control + 2].copy_from_slice(&self.vectors.0[control..control + 2]);
            }
            self.vectors = fresh;
        }
    }
}

/// x87, SSE and AVX registers in XSAVE's standard form. It is always one that XRSTOR accepts.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct VectorState([u8; Self::BYTES]);

impl VectorState {
    pub const BYTES: usize = 832;
    pub const X87_CONTROL: usize = 0;
    pub const MXCSR: usize = 24;
    const HEADER: usize = 512;

    pub fn bytes(&self) -> &[u8; Self::BYTES] {
        &self.0
    }

    /// Takes what the function wrote in a signal's frame, without the bits that XRSTOR would refuse.
    pub fn restore(&mut self, bytes: &[u8; Self::BYTES], has_avx: bool) {
        self.0 = *bytes;
        self.0[Self::MXCSR + 2..Self::MXCSR + 4].fill(0);
        self.0[Self::HEADER] &= if has_avx { 0b111 } else { 0b11 };
        self.0[Self::HEADER + 1..Self::HEADER + 64].fill(0);
    }

    /// Whether the upper halves of the AVX registers are in use, which proves that the CPU has them.
    pub fn uses_avx(&self) -> bool {
        self.0[Self::HEADER] & 0b100 != 0
    }
}

impl Default for VectorState {
    fn default() -> Self {
        let mut bytes = [0; Self::BYTES];
        bytes[Self::X87_CONTROL..][..2].copy_from_slice(&0x037f_u16.to_le_bytes());
        bytes[Self::MXCSR..][..2].copy_from_slice(&0x1f80_u16.to_le_bytes());
        bytes[Self::HEADER] = 0b11;
        Self(bytes)
    }
}
