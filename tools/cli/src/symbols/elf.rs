//! What an ELF file says of itself: its identity, where its debug information went, and its functions.

use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Elf {
    pub path: PathBuf,
    pub modified_unix_s: u64,
    /// In hexadecimal.
    pub build_id: Option<String>,
    pub has_dwarf: bool,
    /// The name and checksum of a separate debug file.
    pub debug_link: Option<(PathBuf, u32)>,
    /// The path and build id of the file that holds what `dwz` found common to several debug files.
    pub supplement: Option<(PathBuf, String)>,
    /// By address.
    functions: Vec<Function>,
}

pub struct Function {
    pub address: u64,
    bytes: u64,
    pub name: String,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        // A profile may name any path, and opening a pipe would block.
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let mut functions: Vec<_> = (file.dynamic_symbols().chain(file.symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0)
            .filter_map(|symbol| {
                Some(Function { address: symbol.address(), bytes: symbol.size(), name: symbol.name().ok()?.into() })
            })
            .collect();
        // The linker's stubs for calls into shared libraries have no symbols.
        for section in [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(|name| file.section_by_name(name)) {
            functions.push(Function { address: section.address(), bytes: section.size(), name: "PLT stubs".into() });
        }
        // Of several names for one address, the first is the exported one.
        functions.sort_by_key(|function| function.address);
        functions.dedup_by_key(|function| function.address);
        let path_of = |name| PathBuf::from(OsStr::from_bytes(name));
        Some(Self {
            path: path.into(),
            modified_unix_s: metadata.mtime().try_into().unwrap_or(0),
            build_id: file.build_id().ok().flatten().map(hexadecimal),
            has_dwarf: file.has_debug_symbols(),
            debug_link: file.gnu_debuglink().ok().flatten().map(|(name, checksum)| (path_of(name), checksum)),
            supplement: file.gnu_debugaltlink().ok().flatten().map(|(name, id)| (path_of(name), hexadecimal(id))),
            functions,
        })
    }

    /// The symbol that covers `address`. In a stripped library the nearest one before it is often another function.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.address <= address);
        let function = self.functions[..after].last()?;
        (address - function.address < function.bytes).then_some(function)
    }
}

/// Reads no more of a file than its build id needs.
pub fn build_id_of(path: &Path) -> Option<String> {
    let cache = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    object::File::parse(&cache).ok()?.build_id().ok()?.map(hexadecimal)
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
