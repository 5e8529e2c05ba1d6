//! The profiler that is loaded into MPI jobs.
