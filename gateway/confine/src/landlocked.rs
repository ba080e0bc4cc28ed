//! Enforces a view with Landlock, which also keeps the program from the memory and the descriptors of every
//! process but its own children.

use crate::Result;
use crate::view::{Access, View};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use std::path::Path;

/// What an older kernel lacks of it, the seccomp filter refuses.
const VERSION: ABI = ABI::V6;

/// False if the kernel has no Landlock.
pub fn restrict(view: &View) -> Result<bool> {
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(VERSION))?
        .handle_access(AccessNet::from_all(VERSION))?
        .scope(Scope::from_all(VERSION))?
        .create()?;
    for grant in &view.grants {
        allow(&mut rules, &grant.real, grant.access, view)?;
    }
    Ok(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

/// Landlock has no rule that denies, so a folder above a hidden one is granted entry by entry.
fn allow(rules: &mut RulesetCreated, path: &Path, access: Access, view: &View) -> Result<()> {
    if view.hidden.iter().any(|folder| folder == path) {
        return Ok(());
    }
    // Here and below, what cannot be opened is simply not granted.
    if view.hidden.iter().any(|folder| folder.starts_with(path)) {
        let mut entries = path.read_dir().into_iter().flatten().flatten();
        return entries.try_for_each(|entry| allow(rules, &entry.path(), access, view));
    }
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) else { return Ok(()) };
    let rights = match (FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode), access) {
        // Its target may be hidden, and has a rule of its own if it is not.
        (FileType::Symlink, _) => return Ok(()),
        (FileType::Directory, _) => AccessFs::from_read(VERSION),
        (_, Access::Read) => AccessFs::ReadFile | AccessFs::Execute,
        (_, Access::Device) => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
    };
    rules.add_rule(PathBeneath::new(file, rights))?;
    Ok(())
}
