//! The part of the file system that the program may use.

use crate::Result;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Read and execute, all the way down.
    Read,
    /// Read, write and `ioctl`.
    Device,
}

pub struct Grant {
    /// The absolute path by which the program knows it.
    pub name: PathBuf,
    /// The same with no symbolic link.
    pub real: PathBuf,
    pub access: Access,
}

pub struct View {
    /// None lies in a hidden folder.
    pub grants: Vec<Grant>,
    /// Out of reach even below a grant. They have no symbolic link.
    pub hidden: Vec<PathBuf>,
}

impl View {
    /// Passes over wanted paths that this machine does not have.
    pub fn new(hidden: &[PathBuf], wanted: Vec<(PathBuf, Access)>) -> Result<Self> {
        let resolve = |folder: &PathBuf| {
            folder.canonicalize().map_err(|error| format!("cannot find {}: {error}", folder.display()))
        };
        let hidden = hidden.iter().map(resolve).collect::<std::result::Result<Vec<_>, _>>()?;
        let mut grants = Vec::new();
        for (name, access) in wanted {
            let Ok(real) = name.canonicalize() else { continue };
            if let Some(folder) = hidden.iter().find(|folder| real.starts_with(folder)) {
                let (name, folder) = (name.display(), folder.display());
                return Err(format!(
                    "{name} is needed, and lies in the state folder {folder}; set SURE_STATE to another folder"
                )
                .into());
            }
            grants.push(Grant { name, real, access });
        }
        Ok(Self { grants, hidden })
    }
}
