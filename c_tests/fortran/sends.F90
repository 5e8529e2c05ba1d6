! The job of traffic.F90, with no C in it.
program sends
    use traffic
    implicit none
    call fortran_init()
    call fortran_traffic()
    call fortran_finalize()
end program
