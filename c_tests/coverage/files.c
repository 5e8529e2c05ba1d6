/* Every way to read and write a file. Each call moves a different amount, so that no two can be confused. */
#include "steps.h"

#include <stdlib.h>

/* In ints: an item of the type, and each rank's part of the file. */
enum { ITEM = 3, PART = 4096 };

static MPI_File file;
static MPI_Datatype item;
static MPI_Request request;
static MPI_Status status;
static int *buffer, items;

#define DATA buffer, items, item

static void wrote(const char *routine) {
    if (request != MPI_REQUEST_NULL)
        CALL(Wait, &request, MPI_STATUS_IGNORE);
    sent(routine, items++ * ITEM * INT_BYTES, 0);
}

static void got(const char *routine) {
    if (request != MPI_REQUEST_NULL)
        CALL(Wait, &request, MPI_STATUS_IGNORE);
    received(routine, items++ * ITEM * INT_BYTES);
}

static void write_own_part(MPI_Offset at) {
    CALL(File_seek, file, at, MPI_SEEK_SET);
    wrote(SIZED(File_write, file, DATA, &status));
    wrote(SIZED(File_write_all, file, DATA, MPI_STATUS_IGNORE));
    wrote(SIZED(File_iwrite, file, DATA, &request));
    wrote(SIZED(File_iwrite_all, file, DATA, &request));
    wrote(SIZED(File_write_all_begin, file, DATA));
    CALL(File_write_all_end, file, buffer, &status);
    wrote(SIZED(File_write_at, file, at, DATA, MPI_STATUS_IGNORE));
    wrote(SIZED(File_write_at_all, file, at, DATA, &status));
    wrote(SIZED(File_iwrite_at, file, at, DATA, &request));
    wrote(SIZED(File_iwrite_at_all, file, at, DATA, &request));
    wrote(SIZED(File_write_at_all_begin, file, at, DATA));
    CALL(File_write_at_all_end, file, buffer, MPI_STATUS_IGNORE);
}

static void read_own_part(MPI_Offset at, MPI_Status *kept) {
    CALL(File_seek, file, at, MPI_SEEK_SET);
    got(SIZED(File_read, file, DATA, kept));
    got(SIZED(File_read_all, file, DATA, kept));
    got(SIZED(File_iread, file, DATA, &request));
    got(SIZED(File_iread_all, file, DATA, &request));
    SIZED(File_read_all_begin, file, DATA);
    got(CALL(File_read_all_end, file, buffer, kept));
    got(SIZED(File_read_at, file, at, DATA, kept));
    got(SIZED(File_read_at_all, file, at, DATA, kept));
    got(SIZED(File_iread_at, file, at, DATA, &request));
    got(SIZED(File_iread_at_all, file, at, DATA, &request));
    SIZED(File_read_at_all_begin, file, at, DATA);
    got(CALL(File_read_at_all_end, file, buffer, kept));
    digest(buffer, PART);
}

static void settle(MPI_Comm comm) {
    CALL(File_sync, file);
    CALL(Barrier, comm);
    CALL(File_sync, file);
}

static void through_shared_pointer(MPI_Comm comm) {
    CALL(File_seek_shared, file, 0, MPI_SEEK_SET);
    wrote(SIZED(File_write_shared, file, DATA, &status));
    wrote(SIZED(File_iwrite_shared, file, DATA, &request));
    CALL(Barrier, comm);
    wrote(SIZED(File_write_ordered, file, DATA, &status));
    wrote(SIZED(File_write_ordered_begin, file, DATA));
    CALL(File_write_ordered_end, file, buffer, &status);
    settle(comm);
    CALL(File_seek_shared, file, 0, MPI_SEEK_SET);
    got(SIZED(File_read_shared, file, DATA, MPI_STATUS_IGNORE));
    got(SIZED(File_iread_shared, file, DATA, &request));
    CALL(Barrier, comm);
    got(SIZED(File_read_ordered, file, DATA, &status));
    SIZED(File_read_ordered_begin, file, DATA);
    got(CALL(File_read_ordered_end, file, buffer, MPI_STATUS_IGNORE));
}

/* The file ends inside an item, and then before the first. */
static void read_past_the_end(MPI_Offset end) {
    received(SIZED(File_read_at, file, end - 7, DATA, MPI_STATUS_IGNORE), 7 * INT_BYTES);
    received(SIZED(File_read_at, file, end, DATA, &status), 0);
    CALL(File_seek, file, end - 2 * ITEM, MPI_SEEK_SET);
    received(SIZED(File_read, file, DATA, MPI_STATUS_IGNORE), 2 * ITEM * INT_BYTES);
}

void file_io(const struct team *team) {
    static const char name[] = "coverage.data";
    MPI_Offset at = team->rank * PART, end = team->size * PART;
    request = MPI_REQUEST_NULL;
    buffer = make_buffer(PART, world_rank);
    items = 1 + team->rank;
    MPI_Type_contiguous(ITEM, MPI_INT, &item);
    MPI_Type_commit(&item);

    CALL(File_open, team->comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CALL(File_preallocate, file, INT_BYTES);
    CALL(File_set_size, file, end * INT_BYTES);
    CALL(File_set_atomicity, file, false);
    CALL(File_set_info, file, MPI_INFO_ENV);
    CALL(File_set_view, file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Offset size, position;
    CALL(File_get_size, file, &size);
    CALL(File_get_position_shared, file, &position);
    REQUIRE(size == end * INT_BYTES && position == 0);
    write_own_part(at);
    settle(team->comm);
    read_own_part(at, &status);
    read_own_part(at, MPI_STATUS_IGNORE);
    read_past_the_end(end);
    CALL(Barrier, team->comm);
    through_shared_pointer(team->comm);
    CALL(File_close, &file);
    CALL(Barrier, team->comm);
    if (team->rank == 0)
        CALL(File_delete, name, MPI_INFO_NULL);
    MPI_Type_free(&item);
    free(buffer);
}
