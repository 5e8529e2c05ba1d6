//! Reads the table of routines, whose notation src/routines/mod.rs explains.

use std::fs;
use std::path::Path;

const CLASSES: [(&str, &str); 13] = [
    ("send", "Send"),
    ("receive", "Receive"),
    ("sendrecv", "SendReceive"),
    ("probe", "Probe"),
    ("completion", "Completion"),
    ("sync", "Synchronizing"),
    ("rooted", "Rooted"),
    ("scan", "Scan"),
    ("neighbor", "Neighbourhood"),
    ("onesided", "OneSided"),
    ("file", "File"),
    ("other", "Other"),
    ("watched", "Watched"),
];
const FLAGS: [&str; 7] = ["sized", "polls", "large", "tracked", "hot", "cptr", "family"];

/// One routine.
#[derive(Clone, Default)]
pub struct Row {
    /// Without `MPI_`.
    pub name: String,
    pub parameters: Vec<String>,
    /// A variant of the library's `Class`.
    pub class: &'static str,
    flags: Vec<String>,
    /// A Rust expression over the parameters.
    pub meaning: String,
    /// The title of the row's file, and its section's words on what is counted.
    pub chapter: String,
    pub description: String,
}

impl Row {
    pub fn is(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|own| own == name)
    }

    pub fn is_watched(&self) -> bool {
        self.class == "Watched"
    }

    fn add_flags<'a>(&mut self, flags: impl Iterator<Item = &'a str>) -> Result<(), String> {
        for flag in flags {
            if !FLAGS.contains(&flag) {
                return Err(format!("unknown flag `{flag}`"));
            }
            self.flags.push(flag.to_owned());
        }
        Ok(())
    }

    /// The blocking, nonblocking and persistent forms of a collective.
    fn family(self) -> [Row; 3] {
        let form = |name: String, extra: &[&str], mode: &str| {
            let mut row = Row { name, meaning: self.meaning.replace("mode)", &format!("{mode})")), ..self.clone() };
            if !extra.is_empty() {
                row.class = "DeferredCollective";
                row.flags.retain(|flag| flag != "hot");
                row.parameters.extend(extra.iter().map(|name| (*name).to_owned()));
            }
            row
        };
        let mut persistent = form(format!("{}_init", self.name), &["info", "request"], "Persistent(request)");
        persistent.flags.push("tracked".to_owned());
        [
            form(self.name.clone(), &[], "Blocking"),
            form(format!("I{}", self.name.to_lowercase()), &["request"], "Started(request)"),
            persistent,
        ]
    }
}

/// The rows of every table in `directory`, in the order of the files' names.
pub fn read(directory: &Path) -> Result<Vec<Row>, Box<dyn std::error::Error>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "table") && !path.ends_with("excluded.table"));
    paths.sort();
    let mut rows = Vec::new();
    for path in paths {
        let text = fs::read_to_string(&path)?;
        let chapter = text.trim_start_matches("# ").split('.').next().unwrap_or_default();
        let mut section = Row::default();
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let located = |cause: String| format!("{}:{}: {cause}", path.display(), index + 1);
            if let Some(heading) = line.strip_prefix('[') {
                section = parse_section(heading, chapter).map_err(located)?;
                continue;
            }
            match parse_row(line, &section).map_err(located)? {
                row if row.is("family") => rows.extend(row.family()),
                row => rows.push(row),
            }
        }
    }
    Ok(rows)
}

fn parse_section(heading: &str, chapter: &str) -> Result<Row, String> {
    let (words, description) = heading.split_once(']').ok_or("expected `[class flags] description`")?;
    let mut words = words.split_whitespace();
    let word = words.next().unwrap_or_default();
    let (_, class) = CLASSES.iter().find(|(name, _)| *name == word).ok_or(format!("unknown class `{word}`"))?;
    let mut section =
        Row { class, chapter: chapter.to_owned(), description: description.trim().to_owned(), ..Row::default() };
    section.add_flags(words)?;
    Ok(section)
}

fn parse_row(line: &str, section: &Row) -> Result<Row, String> {
    let expected = "expected `Name(parameters) flags = meaning`";
    let (name, rest) = line.split_once('(').ok_or(expected)?;
    let (parameters, rest) = rest.split_once(')').ok_or(expected)?;
    let (flags, meaning) = rest.split_once('=').ok_or(expected)?;
    let mut row = Row {
        name: name.to_owned(),
        parameters: parameters.split_whitespace().map(str::to_owned).collect(),
        meaning: meaning.trim().to_owned(),
        ..section.clone()
    };
    row.add_flags(flags.split_whitespace())?;
    Ok(row)
}
