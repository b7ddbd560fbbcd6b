! A small model's output, and its restart: write records, reopen, append one, and print what reads back.
program model
  use netcdf
  implicit none
  integer :: ncid, x, y, t, temperature, name, step, i, records, mode, level, shuffle, deflate
  real :: field(4, 3)
  double precision :: row(2)
  character(len=32) :: path, text

  call get_command_argument(1, path)
  mode = merge(nf90_netcdf4, nf90_64bit_offset, command_argument_count() == 1)
  call ok(nf90_create(path, mode, ncid))
  call ok(nf90_def_dim(ncid, "x", 4, x))
  call ok(nf90_def_dim(ncid, "y", 3, y))
  call ok(nf90_def_dim(ncid, "time", nf90_unlimited, t))
  call ok(nf90_def_var(ncid, "name", nf90_char, [x], name))
  if (mode == nf90_netcdf4) then
    call ok(nf90_def_var(ncid, "temperature", nf90_float, [x, y, t], temperature, &
      chunksizes=[2, 3, 2], shuffle=.true., deflate_level=3, cache_size=4))
  else
    call ok(nf90_def_var(ncid, "temperature", nf90_float, [x, y, t], temperature))
  end if
  call ok(nf90_put_att(ncid, temperature, "units", "K"))
  call ok(nf90_put_att(ncid, temperature, "_FillValue", -9.0))
  call ok(nf90_enddef(ncid))
  call ok(nf90_put_var(ncid, name, "pole"))
  do step = 1, 3
    field = reshape([(100 * step + i + 0.5, i = 1, 12)], [4, 3])
    call ok(nf90_put_var(ncid, temperature, field, start=[1, 1, step]))
    call ok(nf90_sync(ncid))
  end do
  call ok(nf90_close(ncid))

  call ok(nf90_open(path, nf90_write, ncid))
  call ok(nf90_inq_varid(ncid, "temperature", temperature))
  call ok(nf90_put_var(ncid, temperature, [7, 8], start=[1, 2, 4], count=[2, 1, 1], stride=[3, 1, 1]))
  call ok(nf90_inquire_dimension(ncid, t, text, records))
  print *, trim(text), records, temperature
  call ok(nf90_get_att(ncid, temperature, "units", text))
  call ok(nf90_get_var(ncid, temperature, row, start=[1, 2, 3], count=[1, 1, 2], map=[1, 1, 1]))
  call ok(nf90_inq_var_deflate(ncid, temperature, shuffle, deflate, level))
  print *, trim(text), row, shuffle, deflate, level
  print *, trim(nf90_strerror(nf90_inq_varid(ncid, "absent", i)))
  call ok(nf90_close(ncid))
contains
  subroutine ok(status)
    integer, intent(in) :: status
    if (status /= nf90_noerr) error stop trim(nf90_strerror(status))
  end subroutine
end program
