! A program of HDF5's Fortran interfaces. It writes survey.h5, reads it, and prints what it finds.

program survey
    use hdf5
    use h5lt
    use iso_c_binding
    implicit none

    type, bind(c) :: station
        integer(c_int) :: number
        real(c_double) :: height
    end type

    integer(hid_t) :: file, group, space, memory, data, list, record
    integer(hsize_t) :: extent(2) = [6, 4], part(2) = [2, 2], two(1) = [2]
    integer :: status, n, members
    real(8) :: grid(6, 4), line(2)
    integer :: corner(2, 2)
    type(station), target :: stations(2) = [station(1, 2.5d0), station(2, -4d0)], copies(2)
    type(c_ptr) :: pointer
    character(12) :: units

    grid = reshape([(1.5d0 * n, n = 1, 24)], [6, 4])
    call h5open_f(status); call must
    call h5fcreate_f("survey.h5", H5F_ACC_TRUNC_F, file, status); call must
    call h5gcreate_f(file, "field", group, status); call must
    call h5screate_simple_f(2, extent, space, status); call must
    call h5pcreate_f(H5P_DATASET_CREATE_F, list, status); call must
    call h5pset_chunk_f(list, 2, part, status); call must
    call h5pset_deflate_f(list, 4, status); call must
    call h5dcreate_f(group, "grid", H5T_IEEE_F32BE, space, data, status, list); call must
    call h5dwrite_f(data, H5T_NATIVE_DOUBLE, grid, extent, status); call must
    call h5dclose_f(data, status); call must
    call h5ltset_attribute_string_f(group, "grid", "units", "metres", status); call must
    call h5ltmake_dataset_double_f(file, "line", 1, two, [0.5d0, 8d0], status); call must

    call h5tcreate_f(H5T_COMPOUND_F, c_sizeof(stations(1)), record, status); call must
    call h5tinsert_f(record, "number", 0_size_t, H5T_NATIVE_INTEGER, status); call must
    call h5tinsert_f(record, "height", 8_size_t, H5T_NATIVE_DOUBLE, status); call must
    call h5screate_simple_f(1, two, memory, status); call must
    call h5dcreate_f(file, "stations", record, memory, data, status); call must
    call h5dwrite_f(data, record, c_loc(stations), status); call must
    call h5dclose_f(data, status); call must
    call h5gclose_f(group, status); call must
    call h5fclose_f(file, status); call must

    call h5fopen_f("survey.h5", H5F_ACC_RDONLY_F, file, status); call must
    call h5gn_members_f(file, "/", members, status); call must
    call h5dopen_f(file, "field/grid", data, status); call must
    call h5sselect_hyperslab_f(space, H5S_SELECT_SET_F, [3_hsize_t, 1_hsize_t], part, status); call must
    call h5screate_simple_f(2, part, memory, status); call must
    call h5dread_f(data, H5T_NATIVE_INTEGER, corner, part, status, memory, space); call must
    call h5ltget_attribute_string_f(file, "field/grid", "units", units, status); call must
    call h5ltread_dataset_double_f(file, "line", line, two, status); call must
    call h5dopen_f(file, "stations", data, status); call must
    pointer = c_loc(copies)
    call h5dread_f(data, record, pointer, status); call must
    print *, members, corner, units(1:6), line, copies
    call h5fclose_f(file, status); call must
    call h5close_f(status); call must

contains

    subroutine must
        if (status < 0) error stop
    end subroutine
end program
