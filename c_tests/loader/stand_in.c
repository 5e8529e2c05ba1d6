/* Stand-ins for MPI, as the sequential builds of solvers carry them: the same names, handles of their own, and no
 * profiling names. Each gives a result that no MPI would. */
int MPI_Init(int *argc, char ***argv) { return argc || argv ? 1 : 0; }

int MPI_Barrier(int comm) { return comm + 1; }

int MPI_Send(const void *data, int count, int type, int to, int tag, int comm)
{
    return data ? count + type + to + tag + comm : 0;
}

int MPI_Finalize(void) { return 77; }

void mpi_send_(const void *data, const int *count, const int *type, const int *to, const int *tag, const int *comm,
               int *error)
{
    *error = data ? -(*count + *type + *to + *tag + *comm) : 0;
}

/* One stand-in calls another. */
void mpi_barrier_(const int *comm, int *error)
{
    mpi_send_("", comm, &(int){1}, &(int){0}, &(int){0}, &(int){0}, error);
    *error = -*error;
}
