//! Enforces a view where there is no Landlock: a new root that holds only the grants, and so no `/proc`.

use crate::Result;
use crate::view::{Access, Grant, View};
use rustix::fs::StatVfsMountFlags;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind_recursive, mount_change,
    mount_remount, unmount,
};
use rustix::process::{chdir, getegid, geteuid, pivot_root};
use rustix::thread::UnshareFlags;
use std::fs;
use std::path::Path;

pub fn restrict(view: &View) -> Result<()> {
    enter()?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // A hidden folder is the one place that surely exists, and covers no grant.
    let root = view.hidden.first().ok_or("no folder is hidden")?;
    mount_empty(root, MountFlags::empty())?;
    mount_change(root, MountPropagationFlags::UNBINDABLE)?;
    for grant in &view.grants {
        graft(grant, root, view).map_err(|error| format!("{}: {error}", grant.name.display()))?;
    }
    chdir(root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    chdir("/")?;
    make_read_only(Path::new("/"))
}

fn enter() -> Result<()> {
    if unshare(UnshareFlags::NEWNS).is_ok() {
        return Ok(());
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: the danger is in parting threads from their descriptors, and this process has one thread.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

fn graft(grant: &Grant, root: &Path, view: &View) -> Result<()> {
    let place = root.join(grant.name.strip_prefix("/")?);
    // An earlier grant has brought it along.
    if place.symlink_metadata().is_ok() {
        return Ok(());
    }
    if grant.real.is_dir() {
        fs::create_dir_all(&place)?;
    } else {
        fs::create_dir_all(place.parent().unwrap_or(root))?;
        fs::File::create(&place)?;
    }
    mount_bind_recursive(&grant.real, &place)?;
    for below in view.hidden.iter().filter_map(|folder| folder.strip_prefix(&grant.real).ok()) {
        mount_empty(&place.join(below), MountFlags::RDONLY)?;
    }
    if grant.access == Access::Read { make_read_only(&place) } else { Ok(()) }
}

fn mount_empty(place: &Path, flags: MountFlags) -> Result<()> {
    Ok(mount("tmpfs", place, "tmpfs", flags, None)?)
}

fn make_read_only(place: &Path) -> Result<()> {
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    // A user namespace may not clear it.
    flags.set(MountFlags::NOEXEC, rustix::fs::statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC));
    Ok(mount_remount(place, flags, "")?)
}
