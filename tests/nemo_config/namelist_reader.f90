! Reads namelist_ref and then namelist_cfg in each directory named on standard input, and prints the values.
! Input lines are "<method> <directory>". The method is that of a version of NEMO:
!   3: from the file;  4: from a buffer without comments;  5: the same, from the first "&group ".
! Output is one line per directory: the largest iostat and the values, separated by "|".
program namelist_reader
  implicit none
  type input_field
    character(256) :: clname
    real(8) :: freqh
    character(34) :: clvar
    logical :: ln_tint, ln_clim
    character(34) :: clftyp, wname, vcomp, lname
  end type
  type control
    logical :: l_runstat
    integer :: procmin
  end type
  type(input_field) :: sn_tem
  type(control) :: sn_cfctl
  integer :: nn_it000, nn_list(6), method, iostat, max_iostat
  real(8) :: rn_Dt, rn_list(4)
  logical :: ln_rstart, ln_list(3)
  character(256) :: cn_exp, cn_list(3)
  character(1024) :: directory
  namelist /namrun/ nn_it000, nn_list, ln_rstart, ln_list, cn_exp, cn_list
  namelist /namrun_dom/ rn_Dt, rn_list, sn_tem, sn_cfctl

  do
    read (*, '(i1,1x,a)', iostat=iostat) method, directory
    if (iostat /= 0) exit
    max_iostat = 0
    call read_file(trim(directory)//'/namelist_ref')
    call read_file(trim(directory)//'/namelist_cfg')
    print '(*(g0,:,"|"))', max_iostat, nn_it000, nn_list, ln_rstart, ln_list, cn_exp, cn_list, &
      rn_Dt, rn_list, sn_tem, sn_cfctl
  end do

contains

  subroutine read_file(path)
    character(*), intent(in) :: path
    character(:), allocatable :: buffer
    character(256) :: line
    integer :: unit, statuses(2)

    open (newunit=unit, file=path, action='read')
    if (method == 3) then
      read (unit, namrun, iostat=statuses(1))
      rewind (unit)
      read (unit, namrun_dom, iostat=statuses(2))
    else
      buffer = ''
      do
        read (unit, '(a)', iostat=iostat) line
        if (iostat /= 0) exit
        buffer = buffer//trim(line(:index(line//'!', '!') - 1))//' '
      end do
      read (buffer(find_start(buffer, '&namrun '):), namrun, iostat=statuses(1))
      call reset_end_of_file()
      read (buffer(find_start(buffer, '&namrun_dom '):), namrun_dom, iostat=statuses(2))
      call reset_end_of_file()
    end if
    close (unit)
    max_iostat = max(max_iostat, maxval(statuses))
  end subroutine

  ! NEMO writes to an internal file after each read (ctl_nam). That clears libgfortran's lookahead character.
  subroutine reset_end_of_file()
    character(8) :: scratch
    write (scratch, '(i0)') 0
  end subroutine

  integer function find_start(buffer, marker)
    character(*), intent(in) :: buffer, marker
    find_start = merge(max(index(buffer, marker), 1), 1, method == 5)
  end function
end program
