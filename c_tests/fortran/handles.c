/* The C half of handles.F90. Its type has 5 integers and Fortran's has 3, and one may get the other's freed handle. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { COMM, GROUP, TYPE, OP, REQUEST, WINDOW, FILE_HANDLE, INFO, HANDLER };

extern int inbox[], exposed[], errors_handled;
static MPI_Comm made_here;

static void count_error(MPI_Comm *on, int *code, ...) { errors_handled += *on == made_here && *code == MPI_ERR_OTHER; }

void c_make(MPI_Fint numbers[]) {
    MPI_Group group;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Win window;
    MPI_File file;
    MPI_Info info;
    MPI_Errhandler handler;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &made_here);
    MPI_Comm_group(made_here, &group);
    MPI_Type_contiguous(5, MPI_INTEGER, &type);
    MPI_Type_commit(&type);
    MPI_Info_create(&info);
    MPI_Info_set(info, "made_in", "C");
    MPI_Win_create(exposed, 5 * sizeof(int), sizeof(int), info, made_here, &window);
    MPI_File_open(made_here, "from_c", MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &file);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Irecv(inbox, 6, type, MPI_ANY_SOURCE, 1, made_here, &request);

    numbers[COMM] = MPI_Comm_c2f(made_here);
    numbers[GROUP] = MPI_Group_c2f(group);
    numbers[TYPE] = MPI_Type_c2f(type);
    numbers[OP] = MPI_Op_c2f(MPI_MAX);
    numbers[REQUEST] = MPI_Request_c2f(request);
    numbers[WINDOW] = MPI_Win_c2f(window);
    numbers[FILE_HANDLE] = MPI_File_c2f(file);
    numbers[INFO] = MPI_Info_c2f(info);
    numbers[HANDLER] = MPI_Errhandler_c2f(handler);
}

void c_use_and_free(const MPI_Fint numbers[]) {
    MPI_Comm comm = MPI_Comm_f2c(numbers[COMM]);
    MPI_Group group = MPI_Group_f2c(numbers[GROUP]);
    MPI_Datatype type = MPI_Type_f2c(numbers[TYPE]);
    MPI_Request request = MPI_Request_f2c(numbers[REQUEST]);
    MPI_Win window = MPI_Win_f2c(numbers[WINDOW]);
    MPI_File file = MPI_File_f2c(numbers[FILE_HANDLE]);
    MPI_Info info = MPI_Info_f2c(numbers[INFO]);
    MPI_Errhandler handler = MPI_Errhandler_f2c(numbers[HANDLER]);
    int rank, found, greatest;
    char origin[16] = "";
    MPI_Group_rank(group, &rank);
    MPI_Info_get(info, "made_in", sizeof origin - 1, origin, &found);

    int values[6] = {rank, rank, 10 + rank, rank, rank, 10 + rank};
    MPI_Send(values, 2, type, 1 - rank, 1, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &greatest, 1, MPI_INTEGER, MPI_Op_f2c(numbers[OP]), comm);
    MPI_Win_fence(0, window);
    MPI_Put(values, 1, type, 1 - rank, 0, 1, type, window);
    MPI_Win_fence(0, window);
    MPI_File_write_at(file, 12 * rank, values, 1, type, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER);
    if (strcmp(origin, "Fortran") != 0 || inbox[5] != 11 - rank || exposed[2] != 11 - rank || greatest != 1)
        abort();

    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
    MPI_File_close(&file);
    MPI_Win_free(&window);
    MPI_Type_free(&type);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
}
