//! Writes the Rust source of the routine list, the C wrappers and the Fortran shims.

use super::table::Row;

/// The parameter that the library may replace when it forwards a call.
const REPLACEABLE: [&str; 3] = ["status", "statuses", "delete_fn"];

/// One exported C function: a routine, its large-count twin, or its name as an extension.
struct Export<'a> {
    row: &'a Row,
    routine: usize,
    large: bool,
    prefix: &'static str,
}

/// Open MPI 4 has the persistent collectives only as extensions, such as `MPIX_Bcast_init`.
fn prefixes(row: &Row) -> &'static [&'static str] {
    if row.class == "DeferredCollective" && row.name.ends_with("_init") { &["MPI", "MPIX"] } else { &["MPI"] }
}

fn exports(rows: &[Row]) -> Vec<Export<'_>> {
    let forms = |(routine, row)| {
        [("MPI", false), ("MPI", true), ("MPIX", false)].map(|(prefix, large)| Export { row, routine, large, prefix })
    };
    let exists = |form: &Export<'_>| prefixes(form.row).contains(&form.prefix) && (!form.large || form.row.is("large"));
    rows.iter().enumerate().flat_map(forms).filter(exists).collect()
}

fn is_count(name: &str) -> bool {
    name == "bytes" || (name.ends_with("count") && name != "outcount")
}

/// The typed value of a parameter, which follows from its name. Other parameters are only passed on.
fn typed(row: &Row, name: &str, large: bool) -> Option<String> {
    let has = |name| row.has_parameter(name);
    Some(match name {
        _ if is_count(name) && large => format!("{name} as i64"),
        _ if is_count(name) => format!("i64::from({name} as i32)"),
        _ if name.ends_with("counts") => {
            let types = name.replace("counts", "types");
            let types = if has(&types) { &types } else { "0" };
            format!("CountsArgument::from_raw(&{name}, &{types}, {large}, {})", extent(row, name == "sendcounts"))
        }
        _ if name.ends_with("type") => format!("Datatype({name})"),
        "items" => format!("{name} as i64"),
        "dest" | "source" | "root" | "target" | "tag" | "sendtag" | "recvtag" | "length" | "partitions" | "code" => {
            format!("{name} as i32")
        }
        "comm" => "Scope::Comm(comm)".to_owned(),
        "win" => "Scope::Window(win)".to_owned(),
        "fh" => "Scope::File(fh)".to_owned(),
        "sendbuf" | "recvbuf" => format!("Buffer({name})"),
        "op" => "Operation(op)".to_owned(),
        "requests" => "Handles::from_raw(&requests, length as i32)".to_owned(),
        "indices" => "Ints::from_raw(&indices, length as i32)".to_owned(),
        "statuses" => "StatusArgument::from_raw(&statuses, length as i32)".to_owned(),
        "request" | "message" | "newcomm" | "oldcomm" | "newwin" | "oldwin" | "newsession" | "oldsession"
        | "object" => {
            format!("Handles::from_raw(&{name}, 1)")
        }
        "newfh" | "oldfh" => format!("FileHandle::from_raw(&{name}, 1)"),
        "held" => "Requests::Value(held)".to_owned(),
        "flag" | "index" | "outcount" | "keyval" => format!("Ints::from_raw(&{name}, 1)"),
        "status" => "StatusArgument::from_raw(&status, 1)".to_owned(),
        _ => return None,
    })
}

/// The extent of a collective's arrays of outgoing blocks, or of incoming ones.
fn extent(row: &Row, outgoing: bool) -> String {
    let per = match row.name.to_lowercase() {
        name if name.contains("neighbor") && outgoing => "Destination",
        name if name.contains("neighbor") => "Source",
        name if name.contains("reduce_scatter") => "Member",
        _ => "Peer",
    };
    let root = if row.has_parameter("root") { "Some(root as i32)" } else { "None" };
    let buffer = if outgoing { "Some(sendbuf)" } else { "None" };
    format!("Extent {{ per: Per::{per}, comm, root: {root}, buffer: {buffer} }}")
}

/// How a parameter of a large-count form narrows to that of the int form.
fn narrowing(row: &Row, name: &str) -> String {
    match name {
        "sendcounts" | "displs" => format!("Narrowing::Array({})", extent(row, true)),
        "recvcounts" | "rdispls" => format!("Narrowing::Array({})", extent(row, false)),
        "position" => "Narrowing::Position".to_owned(),
        _ if is_count(name) || name == "unit" => "Narrowing::Count".to_owned(),
        _ => "Narrowing::Same".to_owned(),
    }
}

pub fn routines(rows: &[Row]) -> String {
    let mut source = format!("pub const ROUTINES: [Routine; {}] = [\n", rows.len());
    for row in rows {
        let (name, class) = (&row.name, row.class);
        let [sized, polls, tracked] = ["sized", "polls", "tracked"].map(|flag| row.is(flag));
        let calls_out = class == "File" || row.has_parameter("op");
        source += &format!(
            "Routine {{ name: \"MPI_{name}\", class: Class::{class}, sized: {sized}, polls: {polls}, \
             tracked: {tracked}, calls_out: {calls_out} }},\n"
        );
    }
    source + "];\n"
}

pub fn wrappers(rows: &[Row]) -> String {
    let exports = exports(rows);
    let (mut functions, mut descriptions, mut routes) = (String::new(), String::new(), String::new());
    for (index, export) in exports.iter().enumerate() {
        let Export { row, routine, large, prefix } = *export;
        let symbol = format!("{prefix}_{}{}", row.name, if large { "_c" } else { "" });
        functions += &export.functions(index, &symbol);
        let [hot, traced] = match (row.is("hot"), row.is("polls")) {
            (true, true) => ["untimed", "traced"],
            (true, false) => ["hot", "traced"],
            (false, _) => ["general"; 2],
        };
        let from_fortran = if row.is_watched() { symbol.as_str() } else { &format!("from_fortran_{index}") };
        functions += &format!("wrapped!({symbol}, {from_fortran});\n");
        let missing = if export.narrows() { &format!("narrowed_{index}") } else { "unsupported" };
        descriptions += &format!(
            "Export {{ profiling_name: c\"P{symbol}\", routine: {routine}, general: code!(general_{index}), \
             hot: code!({hot}_{index}), traced: code!({traced}_{index}), \
             from_fortran: code!({from_fortran}), missing: code!({missing}) }},\n"
        );
        routes += &format!("Route::new(code!(general_{index}), code!(missing::without_mpi)),\n");
    }
    let count = exports.len();
    format!(
        "{functions}pub(super) static EXPORTS: [Export; {count}] = [\n{descriptions}];\n\
         pub(super) static ROUTES: [Route; {count}] = [\n{routes}];\n"
    )
}

impl Export<'_> {
    /// Whether the int form can stand in where the MPI lacks this one. Detaching a buffer returns a count.
    fn narrows(&self) -> bool {
        self.large && !self.row.name.to_lowercase().contains("detach")
    }

    fn functions(&self, index: usize, symbol: &str) -> String {
        let Self { row, routine, large, .. } = *self;
        let names = row.parameters.join(" ");
        let replaced = row.parameters.iter().find(|name| REPLACEABLE.contains(&name.as_str()));
        let replaced = replaced.map_or("_nothing", String::as_str);
        // All are bound at once, since one view may be made from several of the raw words.
        let bind = |name: &String| typed(row, name, large).map(|value| (format!("{name}, "), format!("{value}, ")));
        let (views, values): (String, String) = row.parameters.iter().filter_map(bind).unzip();
        let bindings = if views.is_empty() { views } else { format!("let ({views}) = ({values}); ") };
        let meaning = &row.meaning;
        let mut source = format!("export!({symbol}, {index}, ({names}));\n");
        if row.is_watched() {
            return source
                + &format!(
                    "watched!(general_{index}, {index}, ({names}), forward({replaced}), maker({routine}), {{ {bindings}{meaning} }});\n"
                );
        }
        let shared = format!("{index}, {routine}, ({names}), {replaced}, {{ {bindings}{meaning} }}");
        source += &format!("from_fortran!(from_fortran_{index}, {index}, ({names}));\n");
        source += &format!("general!(general_{index}, {shared});\n");
        if row.is("hot") {
            source += &format!("hot!(hot_{index}, false, general_{index}, {shared});\n");
            source += &format!("hot!(traced_{index}, true, general_{index}, {shared});\n");
        }
        if row.is("hot") && row.is("polls") {
            source += &format!("untimed!(untimed_{index}, hot_{index}, {shared});\n");
        }
        if self.narrows() {
            let kinds: Vec<_> = row.parameters.iter().map(|name| format!("{name}: {}", narrowing(row, name))).collect();
            source += &format!("narrowed!(narrowed_{index}, {}, ({}));\n", index - 1, kinds.join(", "));
        }
        source
    }
}

/// The names under which compilers and the MPI libraries' modules call a routine.
fn fortran_names(row: &Row, prefix: &str) -> Vec<String> {
    let base = format!("{prefix}_{}", row.name).to_lowercase();
    let mut stems = vec![base.clone()];
    if row.is("cptr") {
        stems.push(format!("{base}_cptr"));
    }
    let manglings = |stem: &String| [stem.clone(), format!("{stem}_"), format!("{stem}__"), stem.to_uppercase()];
    let mut names: Vec<_> = stems.iter().flat_map(manglings).collect();
    let has_buffer = row.parameters.iter().any(|name| name.ends_with("buf") || name == "base");
    for module in ["f08", "f08ts"].into_iter().filter(|module| has_buffer || *module == "f08") {
        names.push(format!("{base}_{module}_"));
        if row.is("large") && prefix == "MPI" {
            names.extend([format!("{base}_{module}_large_"), format!("{base}_c_{module}_")]);
        }
    }
    names
}

pub fn shims(rows: &[Row]) -> String {
    let (mut source, mut names, mut count) = (String::new(), String::new(), 0);
    for row in rows {
        for name in prefixes(row).iter().flat_map(|prefix| fortran_names(row, prefix)) {
            source += &format!("shim!({name}, {count}, {});\n", !row.is_watched());
            names += &format!("{name}\\0");
            count += 1;
        }
    }
    source + &format!("const SHIM_COUNT: usize = {count};\nconst SHIM_NAMES: &str = \"{names}\";\n")
}
