! The binding that binding.h chose, and what every program here needs.
#include "binding.h"
module binding
#if defined(USE_MPI_F08)
    use mpi_f08
#elif defined(USE_MPI)
    use mpi
#endif
    implicit none
#ifdef MPIF_H
    include 'mpif.h'
#endif
    integer :: ierror
contains
    subroutine require(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what
        if (.not. condition) error stop 'not true: '//what
    end subroutine

    integer function world_rank()
        call MPI_Comm_rank(MPI_COMM_WORLD, world_rank IERROR)
    end function

    integer function world_size()
        call MPI_Comm_size(MPI_COMM_WORLD, world_size IERROR)
    end function
end module
