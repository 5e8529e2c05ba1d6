//! Writes the Rust source of the routine list, the C wrappers and the Fortran shims.

use super::table::Row;

/// The parameter that the library may replace when it forwards a call.
const REPLACEABLE: [&str; 3] = ["status", "statuses", "delete_fn"];

/// One exported C function: a routine, or its large-count twin.
struct Export<'a> {
    row: &'a Row,
    routine: usize,
    large: bool,
}

fn exports(rows: &[Row]) -> Vec<Export<'_>> {
    let forms = |(routine, row)| [false, true].map(|large| Export { row, routine, large });
    rows.iter().enumerate().flat_map(forms).filter(|export| !export.large || export.row.is("large")).collect()
}

fn is_count(name: &str) -> bool {
    name == "bytes" || (name.ends_with("count") && name != "outcount")
}

/// The typed value of a parameter, which follows from its name. Other parameters are only passed on.
fn typed(name: &str, large: bool) -> Option<String> {
    Some(match name {
        _ if is_count(name) && large => format!("{name} as i64"),
        _ if is_count(name) => format!("i64::from({name} as i32)"),
        _ if name.ends_with("counts") => format!("Counts::from_raw({name}, {large})"),
        _ if name.ends_with("type") => format!("Datatype({name})"),
        _ if name.ends_with("types") => format!("Handles::from_raw({name})"),
        "items" => format!("{name} as i64"),
        "dest" | "source" | "root" | "target" | "tag" | "sendtag" | "recvtag" | "length" | "partitions" | "code" => {
            format!("{name} as i32")
        }
        "comm" => "Scope::Comm(comm)".to_owned(),
        "win" => "Scope::Window(win)".to_owned(),
        "fh" => "Scope::File(fh)".to_owned(),
        "sendbuf" | "recvbuf" => format!("Buffer({name})"),
        "op" => "Operation(op)".to_owned(),
        "request" | "requests" | "message" | "newcomm" | "oldcomm" | "newwin" | "oldwin" | "newsession"
        | "oldsession" => format!("Handles::from_raw({name})"),
        "newfh" | "oldfh" => format!("FileHandle::from_raw({name})"),
        "held" => "Requests::by_value(held)".to_owned(),
        "flag" | "index" | "outcount" | "indices" | "keyval" => format!("Ints::from_raw({name})"),
        "status" | "statuses" => format!("Statuses::from_raw({name})"),
        _ => return None,
    })
}

/// How a parameter of a large-count form narrows to that of the int form.
fn narrowing(name: &str) -> &'static str {
    match name {
        "sendcounts" | "displs" => "Outgoing",
        "recvcounts" | "rdispls" => "Incoming",
        "position" => "Position",
        "comm" => "Comm",
        "root" => "Root",
        "sendbuf" => "SendBuffer",
        _ if is_count(name) || name == "unit" => "Count",
        _ => "Same",
    }
}

pub fn routines(rows: &[Row]) -> String {
    let mut source = format!("pub const ROUTINES: [Routine; {}] = [\n", rows.len());
    for row in rows {
        let (name, class) = (&row.name, row.class);
        let [sized, polls, tracked] = ["sized", "polls", "tracked"].map(|flag| row.is(flag));
        let calls_out = class == "File" || row.parameters.iter().any(|name| name == "op");
        source += &format!(
            "Routine {{ name: \"MPI_{name}\", class: Class::{class}, sized: {sized}, polls: {polls}, \
             tracked: {tracked}, calls_out: {calls_out} }},\n"
        );
    }
    source + "];\n"
}

pub fn wrappers(rows: &[Row]) -> String {
    let exports = exports(rows);
    let (mut functions, mut descriptions, mut entries) = (String::new(), String::new(), String::new());
    for (index, export) in exports.iter().enumerate() {
        let Export { row, routine, large } = *export;
        let symbol = format!("MPI_{}{}", row.name, if large { "_c" } else { "" });
        functions += &export.functions(index, &symbol);
        let hot = if row.is("hot") { "hot" } else { "general" };
        let from_fortran = if row.is_watched() { symbol.as_str() } else { &format!("from_fortran_{index}") };
        let missing = if export.narrows() { &format!("narrowed_{index}") } else { "unsupported" };
        descriptions += &format!(
            "Export {{ profiling_name: c\"P{symbol}\", routine: {routine}, general: code!(general_{index}), \
             hot: code!({hot}_{index}), from_fortran: code!({from_fortran}), missing: code!({missing}) }},\n"
        );
        entries += &format!("Entry::new(code!(general_{index})),\n");
    }
    let count = exports.len();
    format!(
        "{functions}pub(super) static EXPORTS: [Export; {count}] = [\n{descriptions}];\n\
         pub(super) static ENTRIES: [Entry; {count}] = [\n{entries}];\n"
    )
}

impl Export<'_> {
    /// Whether the int form can stand in where the MPI lacks this one. Detaching a buffer returns a count.
    fn narrows(&self) -> bool {
        self.large && !self.row.name.to_lowercase().contains("detach")
    }

    fn functions(&self, index: usize, symbol: &str) -> String {
        let Self { row, routine, large } = *self;
        let names = row.parameters.join(" ");
        let replaced = row.parameters.iter().find(|name| REPLACEABLE.contains(&name.as_str()));
        let replaced = replaced.map_or("_nothing", String::as_str);
        let bind = |name: &String| typed(name, large).map(|value| format!("let {name} = {value}; "));
        let bindings: String = row.parameters.iter().filter_map(bind).collect();
        let meaning = &row.meaning;
        let mut source = format!("export!({symbol}, {index}, ({names}));\n");
        if row.is_watched() {
            return source
                + &format!(
                    "watched!(general_{index}, {index}, ({names}), forward({replaced}), {{ {bindings}{meaning} }});\n"
                );
        }
        let shared = format!("{index}, {routine}, ({names}), {replaced}, {{ {bindings}{meaning} }}");
        source += &format!("from_fortran!(from_fortran_{index}, {index}, ({names}));\n");
        source += &format!("general!(general_{index}, {shared});\n");
        if row.is("hot") {
            source += &format!("hot!(hot_{index}, general_{index}, {shared});\n");
        }
        if self.narrows() {
            let kinds: Vec<_> = row.parameters.iter().map(|name| format!("{name}: {}", narrowing(name))).collect();
            source += &format!("narrowed!(narrowed_{index}, {}, ({}));\n", index - 1, kinds.join(", "));
        }
        source
    }
}

/// The names under which compilers and the MPI libraries' modules call a routine.
fn fortran_names(row: &Row) -> Vec<String> {
    let base = format!("mpi_{}", row.name.to_lowercase());
    let mut stems = vec![base.clone()];
    if row.is("cptr") {
        stems.push(format!("{base}_cptr"));
    }
    let manglings = |stem: &String| [stem.clone(), format!("{stem}_"), format!("{stem}__"), stem.to_uppercase()];
    let mut names: Vec<_> = stems.iter().flat_map(manglings).collect();
    let has_buffer = row.parameters.iter().any(|name| name.ends_with("buf") || name == "base");
    for module in ["f08", "f08ts"].into_iter().filter(|module| has_buffer || *module == "f08") {
        names.push(format!("{base}_{module}_"));
        if row.is("large") {
            names.extend([format!("{base}_{module}_large_"), format!("{base}_c_{module}_")]);
        }
    }
    names
}

pub fn shims(rows: &[Row]) -> String {
    let (mut source, mut names, mut count) = (String::new(), String::new(), 0);
    for row in rows {
        for name in fortran_names(row) {
            source += &format!("shim!({name}, {count}, {});\n", !row.is_watched());
            names += &format!("{name}\\0");
            count += 1;
        }
    }
    source + &format!("const SHIM_COUNT: usize = {count};\nconst SHIM_NAMES: &str = \"{names}\";\n")
}
