/* A program's own count of what it does, for its profile to be held against. Each rank writes tally.RANK. */
#ifndef TALLY_H
#define TALLY_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* Open MPI 5 calls itself MPI 3.1, but has all of MPI 4.0 except large counts. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_MPI_4 1
#endif
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
#define HAS_MPI_4_1 1
#endif

/* Steps go round what crashes an MPI even when it is not profiled. */
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 50000000
#define OLD_MPICH true
#else
#define OLD_MPICH false
#endif
#ifdef I_MPI_VERSION
#define INTEL_MPI true
#else
#define INTEL_MPI false
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* Calls MPI_name, counts the call, and gives the routine's name. */
#define CALL(name, ...) (REQUIRE(MPI_##name(__VA_ARGS__) == MPI_SUCCESS), called("MPI_" #name))

/* The same for a routine with a large-count form, which -DLARGE selects. Both forms have one name in a profile. */
#ifdef LARGE
#define SIZED(name, ...) (REQUIRE(MPI_##name##_c(__VA_ARGS__) == MPI_SUCCESS), called("MPI_" #name))
typedef MPI_Count count_t;
typedef MPI_Aint displacement_t;
#else
#define SIZED CALL
typedef int count_t;
typedef int displacement_t;
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MAX_RANKS = 6, INT_BYTES = sizeof(int) };

extern int world_rank, world_size;

_Noreturn void fail(const char *file, int line, const char *condition);

/* These enclose the program, and call MPI_Init and MPI_Finalize. */
void tally_begin(void);
void tally_end(void);

const char *called(const char *routine);
/* A poll found something. */
void succeeded(const char *routine);
/* A message whose bin is decided by the bytes sent. */
void sent(const char *routine, long sent_bytes, long received_bytes);
/* A message of a routine that only ever receives. */
void received(const char *routine, long bytes);
/* Bytes that enter no bin. */
void received_unbinned(const char *routine, long bytes);
void edge(int to, long bytes);
void one_sided_edge(int to, long sent_bytes, long received_bytes);

/* Adds results to a checksum, which must be that of an unprofiled run. The order of calls does not matter. */
void digest(const int *results, size_t count);

#endif
