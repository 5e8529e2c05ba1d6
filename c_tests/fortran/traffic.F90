! The steps of a job in which rank 0 sends 10 messages of 100 integers to rank 1. traffic.c has the same in C.
#include "binding.h"
module traffic
    use binding
    implicit none
contains
    subroutine fortran_init() bind(C)
        call MPI_Init(ONLY_IERROR)
    end subroutine

    subroutine fortran_init_thread() bind(C)
        integer :: provided
        call MPI_Init_thread(MPI_THREAD_FUNNELED, provided IERROR)
    end subroutine

    subroutine fortran_traffic() bind(C)
        integer :: values(100), message
        HANDLE(MPI_Request) :: request
        do message = 1, 10
            if (world_rank() == 0) then
                values = message
                call MPI_Send(values, 100, MPI_INTEGER, 1, message, MPI_COMM_WORLD IERROR)
            else
                call MPI_Irecv(values, 100, MPI_INTEGER, 0, message, MPI_COMM_WORLD, request IERROR)
                call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
                call require(all(values == message), 'the message is intact')
            end if
        end do
    end subroutine

    subroutine fortran_finalize() bind(C)
        call MPI_Finalize(ONLY_IERROR)
    end subroutine
end module
