/* A library with an ABI of its own that calls itself VERSION; with PROGRAM, a program for it. */
#include <stdio.h>
#include <string.h>

#ifdef PROGRAM
int MPI_Init(int *argc, char ***argv);
int MPI_Recv(void *, int, long, int, int, long, long status[5]);

int main(void)
{
    long status[5] = {0};
    MPI_Init(NULL, NULL);
    MPI_Recv(NULL, 0, 0, 0, 0, 0, status);
    printf("status %ld\n", status[4]);
    return 0;
}
#else
int PMPI_Get_library_version(char *version, int *length)
{
    *length = (int)strlen(strcpy(version, VERSION));
    return 0;
}

#pragma weak MPI_Init = PMPI_Init
int PMPI_Init(int *argc, char ***argv) { return argc || argv; }

int MPI_Recv(void *data, int count, long type, int from, int tag, long comm, long status[5])
{
    status[4] = 9;
    return data || count || type || from || tag || comm;
}
#endif
