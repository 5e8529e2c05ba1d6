! Regions and phases through the module of include/fpmpi.f90, on 2 ranks.
#include "binding.h"
program regions
    use binding
    use fpmpi
    implicit none
    character(30) :: padded = 'halo exchange'
    integer :: step, total

    call MPI_Init(ONLY_IERROR)
    call MPI_Barrier(MPI_COMM_WORLD IERROR)
    call fpmpi_endphase('set-up  ')
    do step = 1, 3
        call fpmpi_region_begin('solve')
        call MPI_Allreduce(step, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD IERROR)
        ! No null ends a Fortran string: this one is followed by more text.
        call fpmpi_region_begin(padded(:4))
        call MPI_Barrier(MPI_COMM_WORLD IERROR)
        call fpmpi_region_end()
        call fpmpi_region_end()
    end do
    call fpmpi_region_begin(padded)
    call MPI_Pcontrol(0)
    call MPI_Barrier(MPI_COMM_WORLD IERROR)
    call MPI_Pcontrol(FPMPI_PROF_ON)
    call MPI_Barrier(MPI_COMM_WORLD IERROR)
    call fpmpi_region_end()
    call fpmpi_endphase('steps')
    call MPI_Finalize(ONLY_IERROR)
end program
