//! Turns a linker's name for a function into the programmer's.

use addr2line::gimli::{self, DwLang};

/// Leaves a name that is readable already as it is.
pub fn readable(symbol: &str, language: Option<DwLang>) -> String {
    let symbol = without_clone_suffix(symbol);
    // The demanglers know only some of the marks that compilers give to OpenMP regions.
    if let Some((enclosing, region)) = symbol.split_once(".omp_outlined").filter(|(enclosing, _)| !enclosing.is_empty())
    {
        return format!("{}.omp_outlined{region}", readable(enclosing, language));
    }
    if let Some(name) = fortran_module_procedure(symbol) {
        return name;
    }
    if language.is_some_and(is_fortran) {
        let name = symbol.strip_suffix('_').unwrap_or(symbol);
        // Intel's compilers join a module and its procedure with `_mp_`, and end both with an underscore.
        return match name.split_once("_mp_").filter(|_| name != symbol) {
            Some((module, procedure)) => format!("{module}::{procedure}"),
            None if name == "MAIN_" => symbol.into(),
            None => name.into(),
        };
    }
    // The C++ demangler would take a C function called `f` for the type `float`.
    if symbol.starts_with("_Z") || symbol.starts_with("_R") {
        return addr2line::demangle_auto(symbol.into(), None).into();
    }
    symbol.into()
}

/// Optimisers name their copies and pieces of a function `solve.constprop.0`, `solve.cold` and so on.
fn without_clone_suffix(symbol: &str) -> &str {
    let suffixes = [".constprop.", ".isra.", ".part.", ".cold", ".lto_priv.", ".llvm.", ".localalias"];
    &symbol[..suffixes.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len())]
}

/// The forms of gfortran and Flang, which no other language produces.
fn fortran_module_procedure(symbol: &str) -> Option<String> {
    if let Some((module, procedure)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return Some(format!("{module}::{procedure}"));
    }
    // Flang writes names in lower case, each after a capital: M for a module, S for a submodule, F for a procedure
    // that contains the next, and P for the procedure itself.
    let scopes = symbol.strip_prefix("_Q").filter(|rest| rest.starts_with(['M', 'F', 'P']) && rest.contains('P'))?;
    Some(scopes.split(['M', 'S', 'F', 'P']).filter(|name| !name.is_empty()).collect::<Vec<_>>().join("::"))
}

fn is_fortran(language: DwLang) -> bool {
    use gimli::{DW_LANG_Fortran03, DW_LANG_Fortran08, DW_LANG_Fortran18};
    use gimli::{DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95};
    [DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08, DW_LANG_Fortran18]
        .contains(&language)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_readable_and_then_stay() {
        let fortran = Some(gimli::DW_LANG_Fortran08);
        for (symbol, language, expected) in [
            ("f", None, "f"),
            ("trailing_", Some(gimli::DW_LANG_C11), "trailing_"),
            ("solve.constprop.0.isra.0", None, "solve"),
            ("_ZN4grid4Halo4swapEi", None, "grid::Halo::swap(int)"),
            ("_ZN4grid4Halo4swapEi.cold", None, "grid::Halo::swap(int)"),
            ("_ZN6cannon5shift17h0123456789abcdefE", None, "cannon::shift"),
            ("_RNvCs1234_6cannon5shift", None, "cannon::shift"),
            ("_Z9short", None, "_Z9short"),
            ("__solver_MOD_step", None, "solver::step"),
            ("_QMsolverPstep", None, "solver::step"),
            ("_QMgridFadvancePsmooth", None, "grid::advance::smooth"),
            ("_QFPreport", None, "report"),
            ("solver_mp_step_", fortran, "solver::step"),
            ("step_", fortran, "step"),
            ("MAIN__", fortran, "MAIN__"),
        ] {
            assert_eq!(readable(symbol, language), expected);
            assert_eq!(readable(expected, None), expected);
        }
    }
}
