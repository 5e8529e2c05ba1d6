! MPI_Pcontrol with the constants of include/fpmpif.h, on 2 ranks. It needs no library to link.
#include "binding.h"
module levels
    implicit none
    include 'fpmpif.h'
end module

program control
    use binding
    use levels
    implicit none

    call MPI_Pcontrol(1)
    call MPI_Init(ONLY_IERROR)
    call barriers(5)
    call MPI_Pcontrol(0)
    call barriers(7)
    call send(1)
    call MPI_Pcontrol(1)
    call barriers(3)
    ! Recording is on, but partners are left out.
    call MPI_Pcontrol(FPMPI_PROF_ON + FPMPI_PROF_COLLSYNC)
    call send(10)
    call MPI_Pcontrol(FPMPI_PROF_ON + FPMPI_PROF_DESTS + FPMPI_PROF_DESTVOL)
    call send(100)
    ! In C these two levels are followed by an argument. Here there is none to read.
    call MPI_Pcontrol(FPMPI_PROF_ON + FPMPI_PROF_DESTS + FPMPI_PROF_DESTVOL + FPMPI_PROF_WAITTIME_SIZE)
    call MPI_Pcontrol(FPMPI_PROF_END_PHASE)
    call send(1000)
    call MPI_Finalize(ONLY_IERROR)
contains
    subroutine barriers(count)
        integer, intent(in) :: count
        integer :: i
        do i = 1, count
            call MPI_Barrier(MPI_COMM_WORLD IERROR)
        end do
    end subroutine

    subroutine send(count)
        integer, intent(in) :: count
        integer :: values(count)
        values = 0
        if (world_rank() == 0) then
            call MPI_Send(values, count, MPI_INTEGER, 1, 0, MPI_COMM_WORLD IERROR)
        else
            call MPI_Recv(values, count, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE IERROR)
        end if
    end subroutine
end program
