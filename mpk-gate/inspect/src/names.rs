//! Makes a symbol's name fit to print, whatever bytes it holds.

use std::fmt::{self, Write};

/// Longer names are not demangled.
const MAX_MANGLED: usize = 4096;
const MAX_PRINTED: usize = 200;

/// Stops a demangler early: a short name can expand enormously.
struct Printed(String);

impl Write for Printed {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.0.len() >= MAX_PRINTED {
                return Err(fmt::Error);
            }
            match character {
                ' '..='~' => self.0.push(character),
                _ => self.0.extend(character.escape_default()),
            }
        }
        Ok(())
    }
}

/// The name at the start of a string table's bytes.
pub fn printable(table: &[u8]) -> Option<String> {
    let name = table[..table.len().min(MAX_MANGLED)].split(|&byte| byte == 0).next()?;
    let text = String::from_utf8_lossy(name);
    let mut out = Printed(String::new());
    let written = if let Ok(rust) = rustc_demangle::try_demangle(&text) {
        write!(out, "{rust:#}")
    } else if let Some(Ok(cpp)) = name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name)) {
        cpp.structured_demangle(&mut out, &Default::default())
    } else {
        out.write_str(&text)
    };
    if written.is_err() {
        out.0.push_str("...");
    }
    Some(out.0).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_escaped_and_cut() {
        let printed = |name: &[u8]| printable(name).unwrap();
        assert_eq!(printed(b"_ZN4shop4cart3add17h0123456789abcdefE\0next"), "shop::cart::add");
        assert_eq!(printed(b"_ZN4shop3addEi"), "shop::add(int)");
        assert_eq!(printed(b"i"), "i");
        assert_eq!(printed(b"a\x1b[2J\n\xff"), r"a\u{1b}[2J\n\u{fffd}");
        assert_eq!(printed(&[b'x'; 9000]), "x".repeat(MAX_PRINTED) + "...");
        assert_eq!(printable(b"\0"), None);
    }
}
