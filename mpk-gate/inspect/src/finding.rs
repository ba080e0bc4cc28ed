//! What the inspector says about one match.

use serde::ser::{Serialize, SerializeMap, Serializer};
use sure_scan::Instruction as Forbidden;

#[derive(Debug)]
pub struct Finding {
    /// As linked, without the base of a position-independent executable.
    pub address: u64,
    pub instruction: Forbidden,
    /// Demangled, and safe to print.
    pub symbol: Option<String>,
    pub kind: Kind,
    pub outcome: Result<Repair, Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The program holds this very instruction.
    Instruction,
    /// The bytes are parts of other instructions.
    Chance,
    Data,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    Trap,
    Reencode,
    Redirect,
    Move,
    Split,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    RealUse,
    DataBesideCode,
    UnknownBoundaries,
    NoEquivalent,
    TooManySegments,
    NewMatch,
}

impl Repair {
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Trap => ("trap", "it is in glibc's lazy binding, which a static program never runs"),
            Self::Reencode => ("re-encode", "the instruction has another encoding of the same length"),
            Self::Redirect => ("redirect", "the branch can reach its target through a trampoline"),
            Self::Move => ("move", "a trampoline can do the instruction's work"),
            Self::Split => ("split", "its page holds no code, and need not be executable"),
        }
    }
}

impl Refusal {
    fn explain(self) -> &'static str {
        match self {
            Self::RealUse => {
                "the program uses this instruction, which could lift its protection keys; \
                 remove it, or the library that brings it (such as glibc's pkey_set)"
            }
            Self::DataBesideCode => {
                "these bytes are data in a page that also holds code; \
                 put the data in .rodata, and link with -Wl,-z,separate-code"
            }
            Self::UnknownBoundaries => {
                "nothing shows whether these bytes are code, or where its instructions start; \
                 build with symbols and unwind tables, put data in .rodata, and link with -Wl,-z,separate-code"
            }
            Self::NoEquivalent => {
                "the bytes match by chance, and no safe replacement was found for their instructions; \
                 change this code slightly, or compile it with other options"
            }
            Self::TooManySegments => {
                "the repairs would need more than 64 program headers; \
                 link with fewer segments, and with -Wl,-z,separate-code"
            }
            Self::NewMatch => {
                "the repaired file does not pass the inspection; \
                 change the program slightly, and link with -Wl,-z,separate-code"
            }
        }
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (action, reason) = self.outcome.map_or_else(|why| ("refuse", why.explain()), Repair::describe);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("address", &format!("{:#x}", self.address))?;
        object.serialize_entry("instruction", self.instruction.name())?;
        object.serialize_entry("symbol", &self.symbol)?;
        object.serialize_entry("kind", &self.kind)?;
        object.serialize_entry("action", action)?;
        object.serialize_entry("reason", reason)?;
        object.end()
    }
}
