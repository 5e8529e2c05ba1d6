! Lets one source use any binding: define MPIF_H, USE_MPI or USE_MPI_F08. With mpi_f08, calls leave ierror out.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define VALUE_OF(handle) handle%MPI_VAL
#define STATUS_TYPE type(MPI_Status)
#define STATUSES(count) type(MPI_Status), dimension(count)
#define NTH(statuses, n) statuses(n)
#define FIELD(status, name) status%name
#define IERROR
#define ONLY_IERROR
#else
#define HANDLE(kind) integer
#define VALUE_OF(handle) handle
#define STATUS_TYPE integer, dimension(MPI_STATUS_SIZE)
#define STATUSES(count) integer, dimension(MPI_STATUS_SIZE, count)
#define NTH(statuses, n) statuses(:, n)
#define FIELD(status, name) status(name)
#define IERROR , ierror
#define ONLY_IERROR ierror
#endif
