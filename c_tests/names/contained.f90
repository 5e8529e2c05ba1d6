! Work in a procedure that another contains, inside a module.
module sea
    implicit none
contains
    subroutine mix(seconds, level)
        real, intent(in) :: seconds
        double precision, intent(inout) :: level
        real :: start, now
        call cpu_time(start)
        now = start
        do while (now - start < seconds)
            call stir()
            call cpu_time(now)
        end do
    contains
        subroutine stir()
            integer :: turn
            do turn = 1, 50000
                level = level / 3 + 1
            end do
        end subroutine
    end subroutine
end module

program tides
    use mpi
    use sea
    implicit none
    integer :: rank, step, error
    double precision :: level = 0, total
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    do step = 1, 10
        call mix(merge(0.03, 0.001, rank == 0), level)
        call MPI_Allreduce(level, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end do
    call MPI_Finalize(error)
    if (total <= 0) stop 1
end program
