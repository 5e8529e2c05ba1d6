! Makes a handle of every kind, and has handles.c use and free them. Then the same the other way round. For 2 ranks.
#include "binding.h"
module fortran_handles
    use binding
    use, intrinsic :: iso_c_binding
    implicit none
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Group) :: group
    HANDLE(MPI_Datatype) :: item
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Request) :: request
    HANDLE(MPI_Win) :: window
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Info) :: info
    HANDLE(MPI_Errhandler) :: handler
    integer(c_int), bind(C), volatile :: inbox(30), exposed(5), errors_handled
contains
    subroutine count_error(on, code)
        HANDLE(MPI_Comm) :: on
        integer :: code
        if (on == comm .and. code == MPI_ERR_OTHER) errors_handled = errors_handled + 1
    end subroutine

    ! The communicator has its ranks reversed, and a receive of up to 10 items of 3 integers is pending on it.
    subroutine make()
        integer(MPI_ADDRESS_KIND), parameter :: window_bytes = 12
        call MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), comm IERROR)
        call MPI_Comm_group(comm, group IERROR)
        call MPI_Type_contiguous(3, MPI_INTEGER, item IERROR)
        call MPI_Type_commit(item IERROR)
        op = MPI_MAX
        call MPI_Info_create(info IERROR)
        call MPI_Info_set(info, 'made_in', 'Fortran' IERROR)
        call MPI_Win_create(exposed, window_bytes, 4, info, comm, window IERROR)
        call MPI_File_open(comm, 'from_fortran', MPI_MODE_CREATE + MPI_MODE_WRONLY, info, file IERROR)
        call MPI_Comm_create_errhandler(count_error, handler IERROR)
        call MPI_Irecv(inbox, 10, item, MPI_ANY_SOURCE, 1, comm, request IERROR)
    end subroutine

    subroutine use_and_free()
        integer(MPI_ADDRESS_KIND), parameter :: start = 0
        integer(MPI_OFFSET_KIND) :: offset
        integer :: rank, values(20), greatest
        character(16) :: origin
        logical :: found
        call MPI_Group_rank(group, rank IERROR)
        call MPI_Info_get(info, 'made_in', len(origin), origin, found IERROR)
        call require(rank == 1 - world_rank() .and. found .and. origin == 'C', 'the group and the info arrived')
        values = 20 + rank
        offset = 20 * rank
        call MPI_Send(values, 4, item, 1 - rank, 1, comm IERROR)
        call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
        call MPI_Allreduce(rank, greatest, 1, MPI_INTEGER, op, comm IERROR)
        call MPI_Win_fence(0, window IERROR)
        call MPI_Put(values, 1, item, 1 - rank, start, 1, item, window IERROR)
        call MPI_Win_fence(0, window IERROR)
        call MPI_File_write_at(file, offset, values, 1, item, MPI_STATUS_IGNORE IERROR)
        call MPI_Comm_set_errhandler(comm, handler IERROR)
        call MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER IERROR)
        call require(all(inbox(:20) == 21 - rank) .and. all(exposed == 21 - rank) .and. greatest == 1, 'data arrived')
        call MPI_Errhandler_free(handler IERROR)
        call MPI_Info_free(info IERROR)
        call MPI_File_close(file IERROR)
        call MPI_Win_free(window IERROR)
        call MPI_Type_free(item IERROR)
        call MPI_Group_free(group IERROR)
        call MPI_Comm_free(comm IERROR)
    end subroutine
end module

program handles
    use fortran_handles
    implicit none
    interface
        subroutine c_use_and_free(numbers) bind(C)
            import
            integer(c_int), intent(in) :: numbers(9)
        end subroutine
        subroutine c_make(numbers) bind(C)
            import
            integer(c_int), intent(out) :: numbers(9)
        end subroutine
    end interface
    integer(c_int) :: numbers(9)

    call MPI_Init(ONLY_IERROR)
    errors_handled = 0
    call make()
    numbers(:5) = [VALUE_OF(comm), VALUE_OF(group), VALUE_OF(item), VALUE_OF(op), VALUE_OF(request)]
    numbers(6:) = [VALUE_OF(window), VALUE_OF(file), VALUE_OF(info), VALUE_OF(handler)]
    call c_use_and_free(numbers)
    call c_make(numbers)
    VALUE_OF(comm) = numbers(1)
    VALUE_OF(group) = numbers(2)
    VALUE_OF(item) = numbers(3)
    VALUE_OF(op) = numbers(4)
    VALUE_OF(request) = numbers(5)
    VALUE_OF(window) = numbers(6)
    VALUE_OF(file) = numbers(7)
    VALUE_OF(info) = numbers(8)
    VALUE_OF(handler) = numbers(9)
    call use_and_free()
    call require(errors_handled == 2, 'each handler was called once, with a handle of its own language')
    call MPI_Finalize(ONLY_IERROR)
end program
