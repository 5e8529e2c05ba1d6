/* An MPI library that fpmpi has never heard of; with PROGRAM, a program for it. Its handles are long and mean nothing,
 * and each routine prints what it was given. */
#include <stdio.h>
#include <string.h>

#ifdef PROGRAM
int MPI_Init(int *argc, char ***argv);
int MPI_Sendrecv(const char *, int, long, int, int, char *, int, long, int, int, long, long *);
int MPI_Barrier(long comm);
int MPI_Finalize(void);

int main(int argc, char **argv)
{
    char in[8] = "";
    long status = 0;
    printf("gave %d\n", MPI_Init(&argc, &argv));
    printf("gave %d\n", MPI_Sendrecv("hello", 6, 0x100000001, 2, 3, in, 8, 0x200000002, 4, 5, 0x300000003, &status));
    printf("got %s, status %ld\n", in, status);
    printf("gave %d\n", MPI_Barrier(-1));
    printf("gave %d\n", MPI_Finalize());
    return 0;
}
#else
#pragma weak MPI_Get_library_version = PMPI_Get_library_version
int PMPI_Get_library_version(char *version, int *length)
{
    *length = (int)strlen(strcpy(version, "Homemade Message Passing 0.1"));
    return 0;
}

#pragma weak MPI_Init = PMPI_Init
int PMPI_Init(int *argc, char ***argv)
{
    printf("Init %d %s\n", *argc, (*argv)[1]);
    return 0;
}

#pragma weak MPI_Sendrecv = PMPI_Sendrecv
int PMPI_Sendrecv(const char *out, int count, long type, int to, int tag, char *in, int room, long in_type, int from,
                  int in_tag, long comm, long *status)
{
    printf("Sendrecv %d %lx %d %d %d %lx %d %d %lx\n", count, type, to, tag, room, in_type, from, in_tag, comm);
    memcpy(in, out, count);
    *status = 77;
    return 0;
}

#pragma weak MPI_Barrier = PMPI_Barrier
int PMPI_Barrier(long comm)
{
    printf("Barrier %ld\n", comm);
    return 13;
}

#pragma weak MPI_Finalize = PMPI_Finalize
int PMPI_Finalize(void)
{
    printf("Finalize\n");
    return 0;
}
#endif
