# find_package(fpmpi) defines the target fpmpi::fpmpi, and fpmpi_Fortran_MODULE_SOURCE, the source of the module fpmpi.
get_filename_component(_fpmpi_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(fpmpi_Fortran_MODULE_SOURCE "${_fpmpi_prefix}/include/fpmpi.f90")

if(NOT TARGET fpmpi::fpmpi)
  add_library(fpmpi::fpmpi INTERFACE IMPORTED)
  # Link options precede every library, so the profiler comes before MPI in whatever order the targets are listed.
  set_target_properties(fpmpi::fpmpi PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_fpmpi_prefix}/include"
    INTERFACE_LINK_OPTIONS "-L${_fpmpi_prefix}/lib;LINKER:-rpath,${_fpmpi_prefix}/lib;-lfpmpi")
endif()
unset(_fpmpi_prefix)
