! One call from a module procedure, and one from an external one.
module solver
  use mpi_f08
  implicit none
contains
  subroutine step()
    call MPI_Barrier(MPI_COMM_WORLD) ! @call
  end subroutine
end module

subroutine share(item)
  use mpi_f08
  implicit none
  integer, intent(inout) :: item
  call MPI_Bcast(item, 1, MPI_INTEGER, 0, MPI_COMM_WORLD) ! @external
end subroutine

program names
  use solver
  implicit none
  integer :: item = 1
  call MPI_Init()
  call step()
  call share(item)
  call MPI_Finalize()
end program
