//! Shortens a demangled name to what the programmer wrote. The JSON keeps the full name.

/// No short name has more characters.
const LONGEST: usize = 48;

/// A list of template arguments is kept if its short form is no longer than this.
const LONGEST_ARGUMENTS: usize = 20;

/// Template arguments that are nearly always defaults.
const DEFAULT_ARGUMENTS: [&str; 5] = ["allocator", "char_traits", "less", "default_delete", "void"];

/// What gcc, clang, flang and Intel's compilers add to a function's name for an OpenMP region inside it.
const OPENMP_MARKS: [&str; 5] = ["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par", ".DIR.OMP."];

/// The short name of an OpenMP region whose enclosing function is unknown.
const OPENMP_REGION: &str = "OpenMP region";

/// The short name of a Fortran program whose own name is unknown.
pub const MAIN_PROGRAM: &str = "main program";

/// A function with its class or module, such as `PairLJCut::compute`, `fvMatrix<double>::solve`,
/// `lambda in Solver::flux`, `OpenMP region in sweep` or `kernels.relax`.
pub fn function(name: &str) -> String {
    let name = target_of_thunk(name).unwrap_or(name);
    if let Some(at) = OPENMP_MARKS.iter().filter_map(|mark| name.find(mark)).min() {
        return match plain(name[..at].trim_end_matches(" [clone ").trim_end_matches([' ', '('])) {
            "" => OPENMP_REGION.into(),
            MAIN_PROGRAM => format!("{OPENMP_REGION} in {MAIN_PROGRAM}"),
            enclosing => clipped(format!("{OPENMP_REGION} in {}", Name::parse(enclosing).without_arguments())),
        };
    }
    if let Some(name) = cython(name) {
        return clipped(name);
    }
    let name = plain(Some(c_library_function(name)).filter(|short| !short.is_empty()).unwrap_or(name));
    // Python's `<module>` and `<listcomp>` are no template arguments.
    if !name.contains(['(', ':']) && !name.get(1..).is_some_and(|rest| rest.contains('<')) {
        return clipped(name.into());
    }
    let parsed = Name::parse(name);
    let forms = [Some(parsed.with_arguments()), lambda_among(name), Some(parsed.without_arguments())];
    let fitting = forms.into_iter().flatten().find(|form| (1..=LONGEST).contains(&form.chars().count()));
    fitting.unwrap_or_else(|| clipped(parsed.parts.last().map_or(name, |part| part.name).into()))
}

/// A function's full name without the parameter list that C++ gives it.
pub fn without_parameters(name: &str) -> &str {
    let Some(head) = name.trim_end_matches(" const").strip_suffix(')') else { return name };
    let mut depth = 1;
    for (at, byte) in head.bytes().enumerate().rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            return if at == 0 { name } else { &head[..at] };
        }
    }
    name
}

/// The first lambda that a name mentions among its template arguments, as `lambda in Solver::flux`.
pub fn lambda_among(name: &str) -> Option<String> {
    Name::parse(name).parts.iter().find_map(Part::lambda_argument)
}

/// The method that a C++ thunk leads to. cpp_demangle writes `{virtual override thunk({offset(-8)}, A::f())}`, and
/// the C++ library `non-virtual thunk to A::f()`.
fn target_of_thunk(name: &str) -> Option<&str> {
    match name.strip_prefix("{virtual override thunk(") {
        Some(rest) => rest.split_once(")}, ")?.1.strip_suffix(")}"),
        None => name.strip_prefix("non-virtual thunk to ").or(name.strip_prefix("virtual thunk to ")),
    }
}

/// Without a compiler's numbering of contained procedures, and with words for its name of a Fortran program.
fn plain(name: &str) -> &str {
    match name.rsplit_once('.') {
        _ if matches!(name, "MAIN__" | "_QQmain") => MAIN_PROGRAM,
        Some((stem, number)) if !stem.is_empty() && number.parse::<u32>().is_ok() => stem,
        _ => name,
    }
}

/// glibc's debug information calls `memcpy` such as `__memcpy_avx_unaligned_erms`, and `free` `__GI___libc_free`.
/// Hardened builds call `__sprintf_chk` for `sprintf`.
fn c_library_function(name: &str) -> &str {
    if let Some(checked) = name.strip_suffix("_chk").filter(|_| name.starts_with("__")) {
        return c_library_function(checked).trim_start_matches('_');
    }
    if let Some(inner) = name.strip_prefix("__GI_") {
        return inner.trim_start_matches('_').trim_start_matches("libc_");
    }
    let variant = name.strip_prefix("__").and_then(|rest| rest.split_once('_'));
    let is_for_a_processor =
        |(_, variant): &(&str, &str)| ["avx", "sse", "evex", "fma"].iter().any(|start| variant.starts_with(start));
    variant.filter(is_for_a_processor).map_or(name, |(function, _)| function)
}

/// Leaves out the middle of a long name, since its end often tells it from its neighbours.
fn clipped(name: String) -> String {
    let length = name.chars().count();
    if length <= LONGEST {
        return name;
    }
    let kept = (LONGEST - 3) / 2;
    name.chars().take(kept).chain("...".chars()).chain(name.chars().skip(length - kept)).collect()
}

/// Cython writes `kernels.relax` as `__pyx_pw_7kernels_3relax`: each scope follows its length, and a function that
/// Python can call follows a serial number.
fn cython(name: &str) -> Option<String> {
    let (kind, mut rest) = name[name.rfind("__pyx_")? + "__pyx_".len()..].split_once('_')?;
    if !["pw", "pf", "f", "gb"].contains(&kind) {
        return None;
    }
    let is_digit = |character: char| character.is_ascii_digit();
    let mut scope = None;
    loop {
        let text = rest.trim_start_matches(is_digit);
        let length = rest[..rest.len() - text.len()].parse().unwrap_or(0);
        let split = text.split_at_checked(length).and_then(|(scope, after)| Some((scope, after.strip_prefix('_')?)));
        // `5relax_all` may also be the function `relax_all` with the serial number 5.
        let is_scope = |&(name, after): &(&str, &str)| {
            let is_class = kind == "pf" && name.starts_with(char::is_uppercase);
            length > 0 && (scope.is_none() || kind == "f" || is_class || after.starts_with(is_digit))
        };
        match split.filter(is_scope) {
            Some((name, after)) => (scope, rest) = (Some(name), after),
            None => return Some(format!("{}.{}", scope?, without_parameters(text))),
        }
    }
}

/// What lies between two `::` of a name of C++ or Rust.
#[derive(Default)]
struct Part<'a> {
    name: &'a str,
    /// The text between its angle brackets.
    arguments: &'a str,
}

/// A qualified name without its return type and parameters.
struct Name<'a> {
    parts: Vec<Part<'a>>,
}

impl<'a> Name<'a> {
    fn parse(text: &'a str) -> Self {
        let (mut parts, mut part, mut rest) = (Vec::new(), Part::default(), text);
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '<' | '(' | '[' | '{' => group_length(rest),
                ':' | ' ' | '*' | '&' => 1,
                _ => word_length(rest),
            };
            let (token, after) = rest.split_at(length);
            let inside = token.get(1..length - 1).unwrap_or_default();
            match first {
                ':' if !part.name.is_empty() => parts.push(std::mem::take(&mut part)),
                '<' if !part.name.is_empty() => part.arguments = inside,
                '<' | '{' if is_lambda(token) => part.name = token,
                // Rust's `<Grid as Display>::fmt`
                '<' => part = Self::parse(inside.split(" as ").next().unwrap_or(inside)).parts.pop().unwrap_or(part),
                ':' | ' ' | '*' | '&' | '(' | '[' | '{' => {}
                _ if matches!(token, "const" | "volatile") => {}
                _ => {
                    // A second word means that the first was a return type.
                    if !part.name.is_empty() {
                        parts.clear();
                    }
                    part = Part { name: token, arguments: "" };
                }
            }
            rest = after;
        }
        if !part.name.is_empty() {
            parts.push(part);
        }
        Self { parts }
    }

    /// The last two parts, or for a lambda those of the function that holds it.
    fn short(&self, show: impl Fn(&Part) -> String) -> String {
        let lambda = self.parts.iter().position(|part| is_lambda(part.name));
        let named = &self.parts[..lambda.unwrap_or(self.parts.len())];
        let last = &named[named.len().saturating_sub(2)..];
        let Some(lambda) = lambda else { return last.iter().map(show).collect::<Vec<_>>().join("::") };
        let lambda = self.parts[lambda].name;
        let kind = if lambda.contains("closure") { "closure" } else { "lambda" };
        let number = match lambda.rsplit_once('#').map(|(_, number)| number.trim_end_matches('}')) {
            None | Some("1") => String::new(),
            Some(number) => format!(" {number}"),
        };
        match last.iter().map(|part| part.name).collect::<Vec<_>>().join("::").as_str() {
            "" => format!("{kind}{number}"),
            enclosing => format!("{kind}{number} in {enclosing}"),
        }
    }

    fn without_arguments(&self) -> String {
        self.short(|part| part.name.into())
    }

    fn with_arguments(&self) -> String {
        self.short(|part| match part.lambda_argument().or_else(|| part.short_arguments()) {
            Some(arguments) => format!("{}<{arguments}>", part.name),
            None => part.name.into(),
        })
    }
}

impl<'a> Part<'a> {
    fn argument_names(&self) -> Vec<Name<'a>> {
        let (mut names, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(first) = self.arguments[at..].chars().next() {
            let rest = &self.arguments[at..];
            if first == ',' {
                names.push(Name::parse(&self.arguments[start..at]));
                start = at + 1;
            }
            at += match first {
                '<' | '(' | '[' | '{' => group_length(rest),
                _ => operator_length(rest).unwrap_or(first.len_utf8()),
            };
        }
        names.push(Name::parse(&self.arguments[start..]));
        names
    }

    fn lambda_argument(&self) -> Option<String> {
        let mut names = self.argument_names().into_iter();
        names.find(|name| name.parts.iter().any(|part| is_lambda(part.name))).map(|name| name.without_arguments())
    }

    fn short_arguments(&self) -> Option<String> {
        let names = self.argument_names();
        let names = names.iter().filter_map(|name| Some(name.parts.last()?.name));
        let list = names.filter(|name| !DEFAULT_ARGUMENTS.contains(name)).collect::<Vec<_>>().join(", ");
        Some(list).filter(|list| (1..=LONGEST_ARGUMENTS).contains(&list.len()))
    }
}

/// The forms of the demanglers, of gcc's and clang's debug information, and of Rust.
fn is_lambda(name: &str) -> bool {
    ["{lambda", "<lambda", "'lambda", "$_", "{{closure", "{closure"].iter().any(|start| name.starts_with(start))
}

/// The length of the name at the start of `text`, such as `solve`, `~Grid` or `operator<<`.
fn word_length(text: &str) -> usize {
    let end = || text.find(['<', '(', '[', '{', ':', ' ', '*', '&']).unwrap_or(text.len());
    operator_length(text).unwrap_or_else(end)
}

/// The length of the operator's name at the start of `text`, whose brackets are not to be paired.
fn operator_length(text: &str) -> Option<usize> {
    const SYMBOLS: [&str; 15] =
        ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", " new", " delete"];
    let rest = text.strip_prefix("operator")?;
    let symbol = match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        Some(symbol) => symbol.len(),
        // A conversion, such as `operator double`
        None if rest.starts_with(' ') => rest.find(['(', '<']).unwrap_or(rest.len()),
        None => rest.find(|character| !"+-*/%^&|~!=,".contains(character)).unwrap_or(rest.len()),
    };
    (symbol > 0).then_some("operator".len() + symbol)
}

/// The length of the bracketed group at the start of `text`, or of all the text if the group is not closed.
fn group_length(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        match first {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        at += operator_length(rest).unwrap_or(if rest.starts_with("->") { 2 } else { first.len_utf8() });
        if depth == 0 {
            break;
        }
    }
    at
}
