! The OASIS calls that pyoasis.py needs, under C names. Each returns OASIS's own code.
module binding_calls
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int
  use mod_oasis
  implicit none
contains

  function text(letters, length)
    integer(c_int), intent(in) :: length
    character(kind=c_char), intent(in) :: letters(length)
    character(len=length) :: text
    text = transfer(letters, text)
  end function

  integer(c_int) function binding_init_comp(name, length, communicator) result(code) bind(c)
    integer(c_int), value :: length
    character(kind=c_char), intent(in) :: name(length)
    integer(c_int), intent(out) :: communicator
    integer :: id
    code = OASIS_Ok
    call oasis_init_comp(id, text(name, length), code)
    if (code == OASIS_Ok) call oasis_get_localcomm(communicator, code)
  end function

  integer(c_int) function binding_def_serial_partition(points, id) result(code) bind(c)
    integer(c_int), value :: points
    integer(c_int), intent(out) :: id
    code = OASIS_Ok
    call oasis_def_partition(id, [0, 0, points], code)
  end function

  integer(c_int) function binding_def_var(name, length, partition, direction, points, id) result(code) bind(c)
    integer(c_int), value :: length, partition, direction, points
    character(kind=c_char), intent(in) :: name(length)
    integer(c_int), intent(out) :: id
    integer :: ranks(2), bounds(2)
    ranks = [1, 1]
    bounds = [1, points]
    code = OASIS_Ok
    call oasis_def_var(id, text(name, length), partition, ranks, direction, bounds, OASIS_Real, code)
  end function

  integer(c_int) function binding_enddef() result(code) bind(c)
    code = OASIS_Ok
    call oasis_enddef(code)
  end function

  integer(c_int) function binding_put(id, seconds, points, field) result(code) bind(c)
    integer(c_int), value :: id, seconds, points
    real(c_double) :: field(points)
    call oasis_put(id, seconds, field, code)
  end function

  integer(c_int) function binding_get(id, seconds, points, field) result(code) bind(c)
    integer(c_int), value :: id, seconds, points
    real(c_double), intent(inout) :: field(points)
    call oasis_get(id, seconds, field, code)
  end function

  integer(c_int) function binding_terminate() result(code) bind(c)
    code = OASIS_Ok
    call oasis_terminate(code)
  end function

end module
