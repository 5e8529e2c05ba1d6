# Builds relinked.c against an installed fpmpi. MPI is listed first on purpose.
cmake_minimum_required(VERSION 3.13)
project(relinked C)
find_package(MPI REQUIRED)
find_package(fpmpi 0.1 REQUIRED)
add_executable(relinked relinked.c)
target_link_libraries(relinked MPI::MPI_C fpmpi::fpmpi)
