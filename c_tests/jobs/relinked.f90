! Three barriers in a region, for linking against an installed fpmpi.
program relinked
  use mpi_f08
  implicit none
  integer :: step
  call MPI_Init()
  call fpmpi_region_begin('solve')
  do step = 1, 3
    call MPI_Barrier(MPI_COMM_WORLD)
  end do
  call fpmpi_region_end()
  call MPI_Finalize()
end program
