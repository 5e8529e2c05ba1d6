! fpmpi's interface for Fortran. Compile this file with the program. The constants are levels for MPI_Pcontrol, and
! may be added together. A program that calls the subroutines links with -lfpmpi.
module fpmpi
  implicit none

  integer, parameter :: FPMPI_PROF_ON = 1
  integer, parameter :: FPMPI_PROF_COLLSYNC = 2
  integer, parameter :: FPMPI_PROF_DESTS = 4
  integer, parameter :: FPMPI_PROF_WAITTIME = 8
  integer, parameter :: FPMPI_PROF_WAITTIME_SIZE = 16
  integer, parameter :: FPMPI_PROF_COLLSYNC_ALT = 32
  integer, parameter :: FPMPI_PROF_DESTVOL = 64
  integer, parameter :: FPMPI_PROF_DESTVOL_DETAIL = 128
  integer, parameter :: FPMPI_PROF_END_PHASE = 65535

  interface
    ! Gives a name to this rank's calls since the last phase ended.
    subroutine fpmpi_endphase(name)
      character(len=*), intent(in) :: name
    end subroutine fpmpi_endphase

    ! Opens a region in this thread, inside any that is open.
    subroutine fpmpi_region_begin(name)
      character(len=*), intent(in) :: name
    end subroutine fpmpi_region_begin

    ! Closes this thread's innermost region.
    subroutine fpmpi_region_end()
    end subroutine fpmpi_region_end
  end interface
end module fpmpi
